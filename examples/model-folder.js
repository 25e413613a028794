// Fills an example's `model` folder. A user may keep a model there too, so only our own copies are ever removed.
import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Lists the files that were put in the folder, each with its stamp. */
const RECORD = '.copies.json';

/**
 * Changes when the file is edited or replaced.
 * @param {string} file
 */
function stamp(file) {
  const status = statSync(file, { throwIfNoEntry: false });
  return status && `${status.size} ${status.mtimeMs}`;
}

/**
 * The names of the files that are still as they were put there.
 * @param {string} folder
 */
function ownFiles(folder) {
  const record = join(folder, RECORD);
  const stamps = existsSync(record) ? JSON.parse(readFileSync(record, 'utf8')) : {};
  return Object.keys(stamps).filter((name) => stamp(join(folder, name)) === stamps[name]);
}

/**
 * Replaces the earlier copies with new ones. It throws, and changes nothing, if another file is in the way.
 * @param {string} folder
 * @param {Map<string, string>} sources the file to copy, by its name in the folder
 * @param {{ name: string, write: () => void }} [derived] a file that is then made from the copies
 */
export function fillFolder(folder, sources, derived) {
  const at = (/** @type {string} */ name) => join(folder, name);
  const realPath = (/** @type {string} */ name) => (existsSync(at(name)) ? realpathSync(at(name)) : '');
  const originals = [...sources.values()].map((file) => realpathSync(file));
  const copies = [...sources].filter(([name, file]) => realPath(name) !== realpathSync(file));
  const written = [...copies.map(([name]) => name), ...(derived ? [derived.name] : [])];
  const own = ownFiles(folder);
  const stale = own.filter((name) => !originals.includes(realPath(name)));

  const obstacle = written.find((name) => existsSync(at(name)) && !stale.includes(name));
  if (obstacle) throw new Error(`${at(obstacle)} would be overwritten. Move it away, or delete it`);

  mkdirSync(folder, { recursive: true });
  for (const name of stale) rmSync(at(name));
  try {
    for (const [name, file] of copies) cpSync(file, at(name), { dereference: true });
    derived?.write();
  } finally {
    const stamps = [...own, ...written].map((name) => [name, stamp(at(name))]);
    writeFileSync(at(RECORD), JSON.stringify(Object.fromEntries(stamps)));
  }
}
