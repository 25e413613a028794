// Shipping a compiled module's files with a server's build, where Vite does not follow `new URL(…, import.meta.url)`.
// They are not Vite's assets, which a framework would publish with the site.
import { constants } from 'node:fs';
import { copyFile, mkdir, readFile, readdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';

import { NAMES_FILES, replaceUrls } from './common.js';

/** Beside each script that names them. */
const FOLDER = 'webnnc';

class ServerFiles {
  /** @type {Map<string, string>} The path of each, by its name, which its content gives. */
  #sources = new Map();

  /**
   * @param {string} code
   * @param {string} script its path
   */
  gather(code, script) {
    return replaceUrls(code, (name) => {
      this.#sources.set(name, join(dirname(script), name));
      return `new URL('./${FOLDER}/${name}', import.meta.url)`;
    });
  }

  /**
   * @param {string} code
   * @param {string} script its path in the output
   */
  async shipFor(code, script) {
    const folder = join(dirname(script), FOLDER);
    for (const [name, source] of this.#sources) {
      if (!code.includes(`./${FOLDER}/${name}`)) continue;
      await mkdir(folder, { recursive: true });
      await copyFile(source, join(folder, name), constants.COPYFILE_FICLONE);
    }
  }

  /** @param {string} folder */
  async shipForAllIn(folder) {
    for (const name of await readdir(folder, { recursive: true })) {
      const script = join(folder, name);
      if (name.endsWith('.js')) await this.shipFor(await readFile(script, 'utf8'), script);
    }
  }
}

/**
 * SvelteKit 2's adapter for Node.js bundles the server again, and takes only its scripts. It tells nobody where it
 * writes, but it asks for the site in `client` there.
 * @param {any} kit SvelteKit's configuration
 * @param {ServerFiles} files
 */
function followAdapter(kit, files) {
  if (kit?.adapter?.name !== '@sveltejs/adapter-node') return;
  const { adapter, paths } = kit;
  const { adapt } = adapter;
  adapter.adapt = async (/** @type {any} */ builder) => {
    let client = '';
    const writeClient = (/** @type {string} */ folder) => {
      client = folder.slice(0, folder.length - paths.base.length);
      return builder.writeClient(folder);
    };
    await adapt.call(adapter, { ...builder, writeClient });
    await files.shipForAllIn(resolve(client, '../server'));
  };
}

/** @returns {import('vite').Plugin} */
export function serverFiles() {
  const files = new ServerFiles();
  return {
    name: 'webnnc-server-files',
    apply: 'build',
    enforce: 'pre',
    configResolved({ plugins }) {
      followAdapter(plugins.find(({ name }) => name === 'vite-plugin-sveltekit-setup')?.api?.options.kit, files);
    },
    transform: {
      filter: { id: NAMES_FILES },
      handler(code, script, options) {
        const replaced = options?.ssr && files.gather(code, script);
        return replaced ? { code: replaced, map: null } : undefined;
      },
    },
    writeBundle: {
      // A framework may run the server as soon as it is written, to render pages ahead.
      order: 'pre',
      sequential: true,
      async handler({ dir = '.' }, bundle) {
        for (const output of Object.values(bundle)) {
          if (output.type === 'chunk') await files.shipFor(output.code, join(dir, output.fileName));
        }
      },
    },
  };
}
