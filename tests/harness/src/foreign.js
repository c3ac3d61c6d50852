// What foreign.c does, for WebAssembly under Node. There are no guard pages here.
const fs = require("fs");

const MARGIN = 256, CANARY = 0xc5, DECLINES = 1, PART_BYTES = 24;

// `x * y + z`, rounded once to a float with so many digits and that least unit.
function fused(x, y, z, digits, leastExponent) {
  if (![x, y, z].every(Number.isFinite)) return Number.isFinite(x) && Number.isFinite(y) ? z : x * y + z;
  if (x === 0 || y === 0) return x * y + z;
  const scaled = (value) => {
    let shift = 1074n;
    for (; !Number.isInteger(value); shift--) value *= 2;
    return BigInt(value) << shift;
  };
  const exact = scaled(x) * scaled(y) + (scaled(z) << 1074n);
  const size = exact < 0n ? -exact : exact;
  const dropped = Math.max(size.toString(2).length - digits, leastExponent + 2148);
  const [shift, half] = [BigInt(dropped), 1n << BigInt(dropped - 1)];
  const rounded = Number((size + half - 1n + ((size >> shift) & 1n)) >> shift);
  return (exact < 0n ? -rounded : rounded) * 2 ** (dropped - 2148);
}

const env = {
  fmod: (x, y) => x % y,
  fmodf: (x, y) => x % y,
  __multi3: (result, ...halves) => {
    const [a, b, c, d] = halves.map((half) => BigInt.asUintN(64, half));
    const product = (a + (b << 64n)) * (c + (d << 64n));
    new BigUint64Array(memory.buffer, result, 2).set([product, product >> 64n]);
  },
  fma: (x, y, z) => fused(x, y, z, 53, -1074),
  fmaf: (x, y, z) => fused(x, y, z, 24, -149),
};
let memory, table, top;
const bytes = (start, length) => new Uint8Array(memory.buffer, start, length);

function reserve(length) {
  const start = Math.ceil(top / 64) * 64;
  top = start + length;
  memory.grow(Math.max(0, Math.ceil((top - memory.buffer.byteLength) / 65536)));
  return start;
}

function store(data) {
  const start = reserve(data.byteLength);
  bytes(start, data.byteLength).set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  return start;
}

// A table holds only WebAssembly functions, so each goes through a module that exports its import.
function pointer(signature, body) {
  const types = (text) => [text.length, ...[...text].map((type) => (type === "i" ? 0x7f : 0x7e))];
  const type = [1, 0x60, ...signature.split(":").flatMap(types)];
  const sections = [1, type.length, ...type, 2, 5, 1, 0, 0, 0, 0, 7, 4, 1, 0, 0, 0];
  const module = new WebAssembly.Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, ...sections));
  const place = table.grow(1);
  table.set(place, new WebAssembly.Instance(module, { "": { "": body } }).exports[""]);
  return place;
}

// `sides` has an extent and two strides for each side.
function copy(to, from, scalarBytes, sides) {
  if (sides.length === 0) return bytes(to, scalarBytes).set(bytes(from, scalarBytes));
  const [extent, toStride, fromStride, ...rest] = sides;
  for (let step = 0; step < extent; step++) {
    copy(to + step * toStride * scalarBytes, from + step * fromStride * scalarBytes, scalarBytes, rest);
  }
}

// The text of `count` of the ABI's parts, each a kind, a value or a length, and a pointer.
function report(parts, count) {
  const text = (_, at) => {
    const part = new DataView(memory.buffer, parts + at * PART_BYTES);
    const bits = part.getBigInt64(8, true);
    const isText = part.getBigInt64(0, true) === 0n;
    return isText ? Buffer.from(bytes(part.getUint32(16, true), Number(bits))).toString("latin1") : bits;
  };
  return Array.from({ length: count }, text).join("");
}

function receive(length) {
  const data = Buffer.alloc(length);
  for (let done = 0, count; done < length; done += count) {
    count = fs.readSync(0, data, done, length - done);
    if (count === 0) process.exit(2);
  }
  return data;
}

function send(data) {
  for (let done = 0; done < data.length; ) done += fs.writeSync(1, data, done);
}

const number = () => Number(receive(8).readBigInt64LE());

function serve() {
  const module = new WebAssembly.Module(fs.readFileSync(receive(number())));
  const { entry, ...exports } = new WebAssembly.Instance(module, { env }).exports;
  [memory, table, top] = [exports.memory, exports.__indirect_function_table, exports.__heap_base.value];
  const [poison, failAt, , count] = [number(), number(), number(), number()];
  const blocks = [], addresses = [], lists = [];
  while (blocks.length < count) {
    const [isBuffer, origin, componentStride, dimsBytes] = [number(), number(), number(), number()];
    const dims = store(receive(dimsBytes)), whole = dims + dimsBytes / 2;
    const length = number(), start = store(receive(length));
    blocks.push([start, length]);
    // Four pointers of 32 bits, and then two numbers of 64.
    const buffer = BigInt64Array.of(0n, 0n, BigInt(componentStride), 0n);
    new Uint32Array(buffer.buffer).set([start + origin, dims, 0, whole]);
    addresses.push(isBuffer ? store(buffer) : start + origin);
  }

  let allocations = 0, liveBlocks = 0, overruns = 0, message = "";
  const runtime = Uint32Array.of(
    pointer("ii:i", (_, length) => {
      if (allocations++ === failAt) return 0;
      const start = reserve(length + 2 * MARGIN);
      bytes(start, length + 2 * MARGIN).fill(CANARY).fill(poison, MARGIN, MARGIN + length);
      liveBlocks++;
      return start + MARGIN;
    }),
    pointer("iii:", (_, start, length) => {
      if (start === 0) return;
      const margins = [...bytes(start - MARGIN, MARGIN), ...bytes(start + length, MARGIN)];
      overruns += margins.filter((byte) => byte !== CANARY).length;
      liveBlocks--;
      if (start + length + MARGIN === top) top = start - MARGIN;
    }),
    pointer("iiill:i", (runtime, task, closure, min, extent) => {
      let code = 0;
      while (extent-- > 0n && code === 0) code = table.get(task)(runtime, closure, min + extent);
      return code;
    }),
    pointer("i:l", () => 3n),
    pointer("iiii:", (_, code, parts, count) => (message += report(parts, count))),
    pointer("iiii:i", () => 0),
    pointer("iiii:", () => {}),
    // The entries for devices, the simulator and the profiler.
    0, 0, 0, 0, 0, 0,
    pointer("iiii:i", (_, argument, items, length) => {
      lists[argument] = Buffer.from(bytes(length && items, length));
      return 0;
    }),
    pointer("iiiiii:i", (_, to, from, scalarBytes, sides, count) => {
      copy(to, from, scalarBytes, Array.from(new BigInt64Array(memory.buffer, sides, 3 * count), Number));
      return 0;
    }),
    pointer("iiiii:i", () => DECLINES),
    pointer("iiiiii:i", () => DECLINES),
  );

  const code = entry(store(runtime), store(Uint32Array.from(addresses)));
  const results = BigInt64Array.from([code, allocations, liveBlocks, overruns, message.length], BigInt);
  const contents = blocks.flatMap((block, at) => {
    const length = BigInt64Array.of(BigInt(lists[at]?.length ?? -1));
    return [bytes(...block), new Uint8Array(length.buffer), lists[at] ?? Buffer.of()];
  });
  send(Buffer.concat([new Uint8Array(results.buffer), Buffer.from(message, "latin1"), ...contents]));
}

for (send(Buffer.of(0)); ; ) serve();
