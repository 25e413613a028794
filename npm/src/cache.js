// Folders that are made once for each content: CACHE/ORIGIN/CONTENT.
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';

/** @type {Map<string, { version: string, digest: Promise<string> }>} */
const digests = new Map();

/** One folder is made at a time, since the compiler uses every core, and several bundlers may ask for the same. */
let queue = Promise.resolve();

/**
 * A file's SHA-256. It is read again only after it has been touched.
 * @param {string} file
 */
export async function digestOf(file) {
  const { ino, size, ctimeNs } = await stat(file, { bigint: true });
  const read = async () => {
    const hash = createHash('sha256');
    for await (const chunk of createReadStream(file, { highWaterMark: 2 ** 22 })) hash.update(chunk);
    return hash.digest('hex');
  };
  const [version, known] = [`${ino} ${size} ${ctimeNs}`, digests.get(file)];
  const entry = known?.version === version ? known : { version, digest: read() };
  digests.set(file, entry);
  return entry.digest;
}

/** @param {unknown} value */
const nameFor = (value) => createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);

/**
 * The folder for this content. Making it removes those that the same origin gave before.
 * @param {string} cache
 * @param {unknown} origin
 * @param {unknown} content
 * @param {(folder: string) => Promise<unknown>} make fills an empty folder
 */
export async function cached(cache, origin, content, make) {
  const [parent, name] = [join(cache, nameFor(origin)), nameFor(content)];
  const folder = join(parent, name);
  const fill = async () => {
    if (existsSync(folder)) return;
    await mkdir(parent, { recursive: true });
    const unfinished = await mkdtemp(join(parent, '.'));
    try {
      await make(unfinished);
      // Another process may have been quicker.
      await rename(unfinished, folder).catch((error) => existsSync(folder) || Promise.reject(error));
    } finally {
      await rm(unfinished, { recursive: true, force: true });
    }
    const earlier = (await readdir(parent)).filter((other) => other !== name && !other.startsWith('.'));
    await Promise.all(earlier.map((other) => rm(join(parent, other), { recursive: true, force: true })));
  };
  if (!existsSync(folder)) {
    const done = queue.then(fill);
    queue = done.catch(() => {});
    await done;
  }
  return folder;
}
