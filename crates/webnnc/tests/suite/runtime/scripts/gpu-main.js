// Prints the checks that fail on WebGPU: in Deno, or in Node.js with a device from the package that it is given.
/* global process */
import { failures, setting } from './check.js';

const dawn = process.argv[2] && (await import(process.argv[2])).create([]);
if (dawn) setting.gpuDevice = await (await dawn.requestAdapter()).requestDevice();
const found = await failures([['exact', 'webgpu']]);
process.stdout.write(JSON.stringify(found), () => process.exit(dawn ? 0 : undefined));
