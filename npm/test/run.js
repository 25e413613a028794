// Packs the package, installs it in a project outside the checkout, and runs the tests there, as its user.
// `cargo xtask test-npm` calls it: node run.js BINARY PYTHON [TEST FILE...]
import { execFileSync, execSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const [binary, python, ...chosen] = process.argv.slice(2);
const project = realpathSync(mkdtempSync(join(tmpdir(), 'webnnc-user-')));
const inProject = { cwd: project, stdio: 'inherit' };

try {
  execFileSync(process.execPath, [here('../pack.js'), binary, '.'], inProject);
  const tarballs = readdirSync(project);
  const { devDependencies, overrides } = JSON.parse(readFileSync(here('../package.json')));
  writeFileSync(join(project, 'package.json'), JSON.stringify({ type: 'module', devDependencies, overrides }));
  // The other packages are installed already.
  for (const name of ['package-lock.json', 'node_modules']) {
    cpSync(here(`../${name}`), join(project, name), { recursive: true, verbatimSymlinks: true });
  }
  execSync(`npm install --ignore-scripts --prefer-offline --no-audit --no-fund ./${tarballs.join(' ./')}`, inProject);
  execFileSync(python, [here('../../crates/webnnc/tests/tools/npm_models.py'), 'models'], inProject);
  cpSync(here('.'), project, { recursive: true });
  const isSource = (path) => !['node_modules', 'model', 'dist'].includes(basename(path));
  cpSync(here('../../examples'), join(project, 'examples'), { recursive: true, filter: isSource });
  const tests = chosen.length ? chosen : readdirSync(project).filter((name) => name.endsWith('.test.js'));
  const flags = ['--test', '--test-concurrency=2', '--test-reporter=spec', '--test-timeout=600000'];
  process.exitCode = spawnSync(process.execPath, [...flags, ...tests], inProject).status ?? 1;
} finally {
  rmSync(project, { recursive: true, force: true });
}
