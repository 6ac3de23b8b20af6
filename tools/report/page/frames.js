// The frames of a flame graph. Children are made when first drawn, so only what is wide enough to
// see costs anything.
/* exported topDownRoot, invertedRoot, pathTo, followPath */
"use strict";

class Frame {
  /**
   * @param {Frame | null} parent @param {number} method
   * @param {number[]} total By side. @param {number[]} self By side.
   * @param {(frame: Frame) => Frame[]} expand
   */
  constructor(parent, method, total, self, expand) {
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.method = method;
    this.total = total;
    this.self = self;
    this.expand = expand;
    /** @type {Frame[] | null} */
    this.expanded = null;
  }

  children() {
    if (!this.expanded) this.expanded = this.expand(this);
    return this.expanded;
  }
}

/** @param {Nodes} nodes @param {Sums[]} sides */
function topDownRoot(nodes, sides) {
  /** @param {Frame | null} parent @param {number} node @returns {Frame} */
  const make = (parent, node) =>
    new Frame(
      parent,
      nodes.method[node],
      sides.map(({ total }) => total[node]),
      sides.map(({ self }) => self[node]),
      (frame) => {
        const children = [];
        for (let child = node + 1; child < nodes.end[node]; child = nodes.end[child]) {
          if (sides.some(({ total }) => total[child] > 0)) children.push(make(frame, child));
        }
        return children;
      },
    );
  return make(null, 0);
}

/** The root's children are the methods that ran, or else the pivot with all that it calls. Below
 * each come its callers, heaviest first.
 * @param {Nodes} nodes @param {Sums[]} sides @param {number} pivot A method, or 0. */
function invertedRoot(nodes, sides, pivot) {
  const weights = sides.map(({ self, total }) => (pivot ? total : self));
  /**
   * @param {Frame | null} parent @param {number} method
   * @param {number[]} stacks Pairs: a sampled node, and how far up from it the walk has come.
   * @returns {Frame}
   */
  const make = (parent, method, stacks) => {
    const total = weights.map((weight) => {
      let sum = 0;
      for (let i = 0; i < stacks.length; i += 2) sum += weight[stacks[i]];
      return sum;
    });
    return new Frame(parent, method, total, [], (frame) => {
      /** @type {Map<number, number[]>} */
      const byCaller = new Map();
      for (let i = 0; i < stacks.length; i += 2) {
        const node = stacks[i + 1];
        if (node === 0) continue;
        let group = byCaller.get(nodes.method[node]);
        if (!group) byCaller.set(nodes.method[node], (group = []));
        group.push(stacks[i], nodes.parent[node]);
      }
      const last = sides.length - 1;
      return Array.from(byCaller, ([caller, group]) => make(frame, caller, group)).sort(
        (a, b) => b.total[last] - a.total[last] || a.method - b.method,
      );
    });
  };
  const sampled = [];
  const [first, last] = [weights[0], weights[sides.length - 1]];
  for (let node = 1; node < first.length; node++) {
    if (pivot && nodes.method[node] !== pivot) continue;
    if (first[node] > 0 || last[node] > 0) sampled.push(node, node);
    if (pivot) node = nodes.end[node] - 1;
  }
  return make(null, 0, sampled);
}

/** The methods from below the root down to `frame`.
 * @param {Frame} frame */
function pathTo(frame) {
  const path = [];
  for (let step = frame; step.parent; step = step.parent) path.push(step.method);
  return path.reverse();
}

/** Goes as far along `path` as there is something to see.
 * @param {Frame} root @param {number[]} path @param {number} side */
function followPath(root, path, side) {
  let frame = root;
  for (const method of path) {
    const next = frame.children().find((child) => child.method === method);
    if (!next || next.total[side] === 0) break;
    frame = next;
  }
  return frame;
}
