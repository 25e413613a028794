// Describes a Llama checkpoint, such as SmolLM2, as an ONNX decoder. The weights stay in model.safetensors.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import proto from 'onnx-proto';

const { AttributeProto, ModelProto, TensorProto } = proto.onnx;
const { BFLOAT16, FLOAT, INT32, INT64 } = TensorProto.DataType;

const WEIGHTS = 'model.safetensors';

/**
 * An initializer for each tensor, which points into the checkpoint.
 * @param {string} folder
 * @returns {proto.onnx.ITensorProto[]}
 */
function initializers(folder) {
  const file = readFileSync(join(folder, WEIGHTS));
  const start = 8 + Number(file.readBigUInt64LE());
  const tensors = Object.entries(JSON.parse(file.toString('utf8', 8, start))).filter(([, { dtype }]) => dtype);
  return tensors.map(([name, { dtype, shape, data_offsets: [from, to] }]) => {
    if (dtype !== 'BF16') throw new Error(`${name} is ${dtype}, not bfloat16. Export this model with Optimum`);
    const place = Object.entries({ location: WEIGHTS, offset: start + from, length: to - from });
    const externalData = place.map(([key, value]) => ({ key, value: String(value) }));
    return { name, dims: shape, dataType: BFLOAT16, dataLocation: TensorProto.DataLocation.EXTERNAL, externalData };
  });
}

/**
 * The cosines and the sines of the rotary embedding, for each position.
 * @param {number} positions
 * @param {number} pairs
 * @param {number} base
 */
function rotaryTables(positions, pairs, base) {
  const angle = (/** @type {number} */ index) => Math.floor(index / pairs) / base ** ((index % pairs) / pairs);
  return [Math.cos, Math.sin].map((wave) => {
    const floatData = Array.from({ length: positions * pairs }, (_, index) => wave(angle(index)));
    return { name: wave.name, dims: [positions, pairs], dataType: FLOAT, floatData };
  });
}

/** @type {(name: string, elemType: number, sizes: (string | number)[]) => proto.onnx.IValueInfoProto} */
function port(name, elemType, sizes) {
  const dim = sizes.map((size) => (typeof size === 'string' ? { dimParam: size } : { dimValue: size }));
  return { name, type: { tensorType: { elemType, shape: { dim } } } };
}

/** @param {[string, number]} entry */
function attribute([name, value]) {
  const { FLOAT, INT } = AttributeProto.AttributeType;
  return Number.isInteger(value) ? { name, type: INT, i: value } : { name, type: FLOAT, f: value };
}

/**
 * Writes model.onnx beside a checkpoint's config.json and weights.
 * @param {string} folder
 */
export function exportLlama(folder) {
  const config = JSON.parse(readFileSync(join(folder, 'config.json'), 'utf8'));
  if (config.model_type !== 'llama' || config.rope_scaling || config.attention_bias || config.mlp_bias) {
    throw new Error('This checkpoint is no plain Llama. Export it with Optimum, and name its ONNX file');
  }
  const { num_attention_heads: heads, num_key_value_heads: keyHeads, rms_norm_eps: epsilon } = config;
  const headWidth = config.head_dim ?? config.hidden_size / heads;
  const input = [port('input_ids', INT64, [1, 'tokens']), port('attention_mask', INT64, [1, 'total'])];
  const output = [port('logits', FLOAT, [1, 'tokens', config.vocab_size])];
  /** @type {proto.onnx.INodeProto[]} */
  const node = [];

  /** @type {(name: string, input: string[], attributes?: Record<string, number>, output?: string[]) => string} */
  const op = (name, input, attributes = {}, output = [`t${node.length}`]) => {
    const [opType, domain] = name.split('@');
    node.push({ opType, domain, input, output, attribute: Object.entries(attributes).map(attribute) });
    return output[0];
  };
  const weight = (/** @type {string} */ name) => op('Cast', [`${name}.weight`], { to: FLOAT });
  /** @type {(x: string, name: string) => string} */
  const linear = (x, name) => op('MatMul', [x, op('Transpose', [weight(name)])]);
  /** @type {(x: string, name: string) => string} */
  const norm = (x, name) => op('RMSNormalization', [x, weight(name)], { epsilon });

  const total = op('Cast', [op('ReduceSum', ['attention_mask'], { keepdims: 0 })], { to: INT32 });
  const lengths = [op('Sub', [total, 'one']), total];
  let x = op('Gather', [weight('model.embed_tokens'), 'input_ids']);
  for (let index = 0; index < config.num_hidden_layers; index++) {
    const layer = `model.layers.${index}`;
    const caches = (/** @type {string} */ side) => [`${side}.${index}.key`, `${side}.${index}.value`];
    const [pasts, presents] = [caches('past_key_values'), caches('present')];
    input.push(...pasts.map((name) => port(name, FLOAT, [1, keyHeads, 'past', headWidth])));
    output.push(...presents.map((name) => port(name, FLOAT, [1, keyHeads, 'total', headWidth])));

    const normed = norm(x, `${layer}.input_layernorm`);
    const projections = ['q', 'k', 'v'].map((role) => linear(normed, `${layer}.self_attn.${role}_proj`));
    const mixed = op(
      'GroupQueryAttention@com.microsoft',
      [...projections, ...pasts, ...lengths, 'cos', 'sin'],
      { num_heads: heads, kv_num_heads: keyHeads, do_rotary: 1 },
      [`${layer}.mixed`, ...presents],
    );
    x = op('Add', [x, linear(mixed, `${layer}.self_attn.o_proj`)]);

    const hidden = norm(x, `${layer}.post_attention_layernorm`);
    const [gate, up] = ['gate', 'up'].map((role) => linear(hidden, `${layer}.mlp.${role}_proj`));
    const gated = op('Mul', [op('Mul', [gate, op('Sigmoid', [gate])]), up]);
    x = op('Add', [x, linear(gated, `${layer}.mlp.down_proj`)]);
  }
  const head = config.tie_word_embeddings ? 'model.embed_tokens' : 'lm_head';
  op('Identity', [linear(norm(x, 'model.norm'), head)], {}, ['logits']);

  const initializer = [
    ...initializers(folder),
    ...rotaryTables(config.max_position_embeddings, headWidth / 2, config.rope_theta),
    { name: 'one', dims: [1], dataType: INT32, int32Data: [1] },
  ];
  const opsetImport = [{ version: 23 }, { domain: 'com.microsoft', version: 1 }];
  const model = { irVersion: 11, opsetImport, graph: { name: 'llama', node, initializer, input, output } };
  writeFileSync(join(folder, 'model.onnx'), ModelProto.encode(model).finish());
}
