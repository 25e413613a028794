// Describes a Llama checkpoint, such as SmolLM2, as an ONNX decoder.
import { FLOAT, INT32, INT64, initializers, nodeList, port, readConfig, writeModel } from '../checkpoint.js';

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

/**
 * Writes model.onnx beside a checkpoint's config.json and weights.
 * @param {string} folder
 */
export function exportLlama(folder) {
  const config = readConfig(folder);
  if (config.model_type !== 'llama' || config.rope_scaling || config.attention_bias || config.mlp_bias) {
    throw new Error('This checkpoint is no plain Llama. Export it with Optimum, and name its ONNX file');
  }
  const { num_attention_heads: heads, num_key_value_heads: keyHeads, rms_norm_eps: epsilon } = config;
  const headWidth = config.head_dim ?? config.hidden_size / heads;
  const input = [port('input_ids', INT64, [1, 'tokens']), port('attention_mask', INT64, [1, 'total'])];
  const output = [port('logits', FLOAT, [1, 'tokens', config.vocab_size])];
  const { node, op } = nodeList();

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
  writeModel(folder, { name: 'llama', node, initializer, input, output });
}
