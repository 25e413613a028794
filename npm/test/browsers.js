// A static site on loopback, and browsers to visit it.
import { once } from 'node:events';
import { existsSync, statSync, createReadStream } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import puppeteer from 'puppeteer-core';

const TYPES = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.css': 'text/css',
  '.wasm': 'application/wasm',
};

export const ISOLATION = {
  'Cross-Origin-Opener-Policy': 'same-origin',
  'Cross-Origin-Embedder-Policy': 'require-corp',
};

/** The manual's. */
export const POLICY = {
  'Content-Security-Policy': "script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; connect-src 'self'",
};

/** A folder is served under this path, and nothing elsewhere. */
export const BASE = '/sub/path/';

/** `report` resolves to the first text that a page posts, for browsers that cannot be driven. */
export async function serve(test, folder, headers = ISOLATION) {
  const requests = [];
  const server = createServer(async (request, response) => {
    if (request.method === 'POST') return server.emit('report', await text(request)) && response.end();
    const { pathname } = new URL(request.url, 'http://localhost');
    const file = join(folder, pathname.slice(BASE.length) || 'index.html');
    requests.push(pathname);
    if (!pathname.startsWith(BASE) || !existsSync(file) || !statSync(file).isFile()) {
      return response.writeHead(404).end();
    }
    response.writeHead(200, { ...headers, 'Content-Type': TYPES[extname(file)] ?? 'application/octet-stream' });
    createReadStream(file).pipe(response);
  });
  const report = once(server, 'report').then(([posted]) => posted);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  test.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}${BASE}`, requests, report };
}

/**
 * While Puppeteer drives Firefox, a Worker that starts another often hangs, so no test may do that there.
 *
 * Chromium has WebNN and a software WebGPU adapter, and Firefox has neither. Only as `chromium-vulkan`, which draws all
 * of a page through that adapter, does its WebGPU reach a canvas or a video.
 */
export function launch(name = 'chromium') {
  const protocolTimeout = 600_000;
  if (name === 'firefox') {
    return puppeteer.launch({ browser: 'firefox', executablePath: process.env.WEBNNC_FIREFOX, protocolTimeout });
  }
  const args = ['--enable-unsafe-webgpu', '--enable-unsafe-swiftshader', '--disable-quic', '--js-flags=--expose-gc'];
  if (name === 'chromium') args.push('--enable-features=WebMachineLearningNeuralNetwork');
  else args.push('--enable-features=Vulkan', '--use-vulkan=swiftshader', '--use-angle=swiftshader');
  if (process.getuid?.() === 0) args.push('--no-sandbox');
  return puppeteer.launch({ executablePath: process.env.WEBNNC_BROWSER, headless: 'shell', args, protocolTimeout });
}
