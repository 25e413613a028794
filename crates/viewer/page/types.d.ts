// The data that `src/picture.rs` writes into the page, and what the viewer makes of it.

export interface Picture {
  title: string;
  facts: [string, string][];
  steps: Step[];
  tensors: Tensor[];
  /** The scopes of branches, of loops' bodies and of the nodes that own them. */
  subgraphs: string[][];
  /** The titles of the back ends that steps are placed on. */
  backends: string[];
  problems: Problem[];
  /** What to do about them all. */
  advice: string | null;
}

/** A node of the graph. `inputs` and `outputs` index `Picture.tensors`, and `problem` its `problems`. */
export interface Step {
  role: 'input' | 'output' | 'parameter' | 'operator' | 'unchecked';
  op: string;
  name: string;
  scope: string[];
  origin?: string;
  inputs: [string, number][];
  outputs: number[];
  options: [string, string][];
  /** The operators and names of the source's nodes that were fused or folded into it. */
  absorbed?: [string, string][];
  /** Absent where it is unknown. */
  flops?: number;
  /** `backend` indexes `Picture.backends`. */
  placement?: { backend: number; reason: string };
  timing?: { ms: number; kernels: string[]; isShared: boolean };
  problem?: number;
}

export interface Tensor {
  name: string;
  dtype?: string;
  shape?: string[];
  /** `stored` indexes the first tensor that has the same bytes. */
  weight?: { bytes: number; stored: number; values: string[]; more: boolean; range?: string; recipe?: string };
}

export interface Problem {
  subject: string;
  message: string;
  help?: string;
}

/** A step, or a group of items. */
export interface Item {
  id: number;
  /** A series holds numbered layers or ports, and a part a stretch of a list that was too long. */
  kind: 'step' | 'scope' | 'series' | 'part' | 'subgraph';
  label: string;
  parent?: Item;
  step?: Step;
  children: Item[];
  /** How many members a series has. */
  count?: number;
  isOpen: boolean;
  totals: Totals;
  /** The back ends that its steps are placed on. */
  backends: Set<number>;
}

/** Sums over the steps in an item. */
export interface Totals {
  steps: number;
  flops: number;
  /** How many steps are missing from `flops`. */
  uncosted: number;
  bytes: number;
  ms: number;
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

/** It stands for tensors whose other ends are elsewhere. */
export interface Stub {
  isIncoming: boolean;
  /** By tensor. */
  ends: Map<number, Item[]>;
}

/** An item or a stub, in the layout of `group`. */
export interface Box extends Rect {
  group: Item;
  item?: Item;
  stub?: Stub;
  lines: string[];
  /** These two are for an open group. */
  inside?: Layout;
  titleWidth?: number;
}

/** What the user can select. */
export type Choice = Item | Stub;

/** A box as it is drawn, with its place in the whole picture. */
export interface Drawn extends Rect {
  box: Box;
  element: SVGElement;
}

/** `x` and `y` are the middle of its label. */
export interface Edge extends Rect {
  from: Box;
  to: Box;
  tensors: number[];
  label: string;
  points: Point[];
  /** Whether it is a straight line from side to side. */
  isLevel?: boolean;
}

export interface Layout {
  width: number;
  height: number;
  /** In reading order. */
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
