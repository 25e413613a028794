// Describes a ResNet checkpoint as an ONNX model that names what it sees, and shows where that is.
import { FLOAT, INT64, initializers, nodeList, port, readConfig, writeModel } from '../checkpoint.js';

const SIDE = 224;

/**
 * Writes model.onnx beside a checkpoint's config.json and weights.
 * @param {string} folder
 */
export function exportResnet(folder) {
  const config = readConfig(folder);
  if (config.model_type !== 'resnet' || config.downsample_in_first_stage || config.downsample_in_bottleneck) {
    throw new Error("This checkpoint is no plain ResNet in Transformers' layout, such as microsoft/resnet-50");
  }
  const weights = initializers(folder);
  const filterOf = (/** @type {string} */ unit) => weights.find(({ name }) => name === `${unit}.convolution.weight`);
  const { node, op } = nodeList();

  /** @type {(x: string, unit: string, stride: number) => string} */
  const convolution = (x, unit, stride) => {
    const { name, dims } = /** @type {typeof weights[0]} */ (filterOf(unit));
    const sums = op('Conv', [x, name], { strides: [stride, stride], pads: Array(4).fill(dims[2] >> 1) });
    const statistics = ['weight', 'bias', 'running_mean', 'running_var'];
    return op('BatchNormalization', [sums, ...statistics.map((role) => `${unit}.normalization.${role}`)]);
  };

  /** @type {(x: string, name: string, stride: number) => string} */
  const block = (x, name, stride) => {
    const strides = config.layer_type === 'basic' ? [stride, 1] : [1, stride, 1];
    const change = strides.reduce(
      (y, own, index) => convolution(index ? op('Relu', [y]) : y, `${name}.layer.${index}`, own),
      x,
    );
    const shortcut = filterOf(`${name}.shortcut`) ? convolution(x, `${name}.shortcut`, stride) : x;
    return op('Relu', [op('Add', [change, shortcut])]);
  };

  const stem = op('Relu', [convolution('picture', 'resnet.embedder.embedder', 2)]);
  let features = op('MaxPool', [stem], { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] });
  for (const [stage, depth] of config.depths.entries()) {
    for (let layer = 0; layer < depth; layer++) {
      features = block(features, `resnet.encoder.stages.${stage}.layers.${layer}`, stage && !layer ? 2 : 1);
    }
  }

  // The classifier is linear, so it can score each place before the places are averaged.
  const classifier = op('Unsqueeze', ['classifier.1.weight', 'image_axes']);
  const scores = op('Conv', [features, classifier, 'classifier.1.bias']);
  const chances = op('Softmax', [op('ReduceMean', [scores, 'image_axes'], { keepdims: 0 })]);
  op('TopK', [chances, 'one'], {}, ['chance', 'label']);
  const evidence = op('Gather', [scores, op('Reshape', ['label', 'one'])], { axis: 1 });
  const above = op('Sub', [evidence, op('ReduceMin', [evidence])]);
  const shares = op('Div', [above, op('Add', [op('ReduceMax', [above]), 'epsilon'])]);
  op('Resize', [shares, '', '', 'heat_shape'], { mode: 'linear' }, ['heat']);

  const heatShape = [1, 1, SIDE, SIDE];
  const integers = Object.entries({ one: [1], image_axes: [2, 3], heat_shape: heatShape });
  const initializer = [
    ...weights,
    ...integers.map(([name, int64Data]) => ({ name, dims: [int64Data.length], dataType: INT64, int64Data })),
    { name: 'epsilon', dims: [], dataType: FLOAT, floatData: [1e-6] },
  ];
  const input = [port('picture', FLOAT, [1, 3, SIDE, SIDE])];
  const output = [port('label', INT64, [1, 1]), port('chance', FLOAT, [1, 1]), port('heat', FLOAT, heatShape)];
  writeModel(folder, { name: 'resnet', node, initializer, input, output });
}
