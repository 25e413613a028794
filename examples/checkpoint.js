// Describing a safetensors checkpoint as an ONNX model. The weights stay in model.safetensors.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import proto from 'onnx-proto';

const { AttributeProto, ModelProto, TensorProto } = proto.onnx;
export const { BFLOAT16, FLOAT, FLOAT16, INT32, INT64 } = TensorProto.DataType;

const WEIGHTS = 'model.safetensors';

/** @type {Record<string, number>} */
const FLOAT_TYPES = { BF16: BFLOAT16, F16: FLOAT16, F32: FLOAT };

/** @typedef {Record<string, number | number[] | string>} Attributes */

/** @param {string} folder */
export const readConfig = (folder) => JSON.parse(readFileSync(join(folder, 'config.json'), 'utf8'));

/**
 * An initializer for each tensor of floats, which points into the checkpoint.
 * @param {string} folder
 */
export function initializers(folder) {
  const file = readFileSync(join(folder, WEIGHTS));
  const start = 8 + Number(file.readBigUInt64LE());
  const entries = Object.entries(JSON.parse(file.toString('utf8', 8, start)));
  const tensors = entries.filter(([, { dtype }]) => dtype in FLOAT_TYPES);
  return tensors.map(([name, { dtype, shape, data_offsets: [from, to] }]) => {
    const place = Object.entries({ location: WEIGHTS, offset: start + from, length: to - from });
    return {
      name,
      dims: /** @type {number[]} */ (shape),
      dataType: FLOAT_TYPES[dtype],
      dataLocation: TensorProto.DataLocation.EXTERNAL,
      externalData: place.map(([key, value]) => ({ key, value: String(value) })),
    };
  });
}

/** @type {(name: string, elemType: number, sizes: (string | number)[]) => proto.onnx.IValueInfoProto} */
export function port(name, elemType, sizes) {
  const dim = sizes.map((size) => (typeof size === 'string' ? { dimParam: size } : { dimValue: size }));
  return { name, type: { tensorType: { elemType, shape: { dim } } } };
}

/** @param {[string, Attributes[string]]} entry */
function attribute([name, value]) {
  const { FLOAT, INT, INTS, STRING } = AttributeProto.AttributeType;
  if (Array.isArray(value)) return { name, type: INTS, ints: value };
  if (typeof value === 'string') return { name, type: STRING, s: Buffer.from(value) };
  return Number.isInteger(value) ? { name, type: INT, i: value } : { name, type: FLOAT, f: value };
}

/** `op` adds a node to the list, and gives the name of its first output. An operator may be `NAME@DOMAIN`. */
export function nodeList() {
  /** @type {proto.onnx.INodeProto[]} */
  const node = [];
  /** @type {(name: string, input: string[], attributes?: Attributes, output?: string[]) => string} */
  const op = (name, input, attributes = {}, output = [`t${node.length}`]) => {
    const [opType, domain] = name.split('@');
    node.push({ opType, domain, input, output, attribute: Object.entries(attributes).map(attribute) });
    return output[0];
  };
  return { node, op };
}

/**
 * @param {string} folder
 * @param {proto.onnx.IGraphProto} graph
 */
export function writeModel(folder, graph) {
  const opsetImport = [{ version: 23 }, { domain: 'com.microsoft', version: 1 }];
  writeFileSync(join(folder, 'model.onnx'), ModelProto.encode({ irVersion: 11, opsetImport, graph }).finish());
}
