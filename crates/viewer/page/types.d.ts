// The data that `src/html/picture.rs` writes into the page, and what the viewer makes of it.

export interface Picture {
  title: string;
  facts: [string, string][];
  steps: Step[];
  tensors: Tensor[];
  problems: Problem[];
}

/** A node of the graph. `inputs` and `outputs` index `Picture.tensors`, and `problem` its `problems`. */
export interface Step {
  role: 'input' | 'output' | 'operator' | 'unchecked';
  op: string;
  name: string;
  scope: string[];
  origin?: string;
  inputs: [string, number][];
  outputs: number[];
  options: [string, string][];
  flops: number;
  problem?: number;
}

export interface Tensor {
  name: string;
  dtype?: string;
  shape?: string[];
  weight?: { bytes: number; values: string[]; more: boolean; range?: string; recipe?: string };
}

export interface Problem {
  subject: string;
  message: string;
  help?: string;
}

/** A step, or a group of items. */
export interface Item {
  id: number;
  label: string;
  parent?: Item;
  step?: Step;
  children: Item[];
  /** Whether the children are numbered layers of one stack. */
  isSeries: boolean;
  isOpen: boolean;
  /** These four are totals over everything inside. */
  steps: number;
  flops: number;
  bytes: number;
  problems: number;
}

export interface Tree {
  picture: Picture;
  root: Item;
  /** By id. The first are the steps, in their order. */
  items: Item[];
  /** By tensor. */
  producers: Map<number, Item>;
  consumers: Map<number, Item[]>;
}

export interface Point {
  x: number;
  y: number;
}

export interface Rect extends Point {
  width: number;
  height: number;
}

/** An item, or else a stub that stands for tensors whose other end is elsewhere. */
export interface Box extends Rect {
  item?: Item;
  tensors: number[];
  lines: string[];
  isIncoming?: boolean;
  inside?: Layout;
}

/** `x` and `y` are the middle of its label. */
export interface Edge extends Rect {
  from: Box;
  to: Box;
  tensors: number[];
  label: string;
  points: Point[];
}

export interface Layout {
  width: number;
  height: number;
  boxes: Box[];
  edges: Edge[];
}

/** The part of the layout library that we use. */
export interface Dagre {
  graphlib: {
    Graph: new () => {
      setGraph(options: object): void;
      setNode(id: string, size: object): void;
      setEdge(from: string, to: string, label: object): void;
      graph(): { width: number; height: number };
    };
  };
  layout(graph: object): void;
}
