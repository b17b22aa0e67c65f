// The page's side of protocol.rs. It creates sessions, holds the cache and runs; it decides nothing.

const TYPES = {
  F32: ["float32", Float32Array],
  // The runtime insists on Float16Array wherever the browser has one.
  F16: ["float16", globalThis.Float16Array ?? Uint16Array],
  F64: ["float64", Float64Array],
  U8: ["uint8", Uint8Array],
  I8: ["int8", Int8Array],
  U16: ["uint16", Uint16Array],
  I16: ["int16", Int16Array],
  U32: ["uint32", Uint32Array],
  U64: ["uint64", BigUint64Array],
  I32: ["int32", Int32Array],
  I64: ["int64", BigInt64Array],
  Bool: ["bool", Uint8Array],
};
const BOOLEANS = new Map([["true", true], ["1", true], ["false", false], ["0", false]]);

class Failure extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

let ort, api, session, settled, unprofiled, gpu, webnn;
/** For each input: its tensor, and whether it is also the output. */
const held = new Map();

// The runtime prints its log and its profile, through whatever `console` holds when it loads.
const printed = [];
for (const level of ["log", "info", "warn", "error"]) {
  console[level] = (...parts) => printed.push(parts.join(" "));
}

/** Rejects the command in progress, or else the next one: a device reports its troubles out of turn. */
let interrupt, trouble;
function report(failure) {
  trouble ??= failure;
  interrupt?.(trouble);
}

const commands = {
  async load({ api: wanted, bundle, threads }) {
    api = wanted;
    if (api === "webgpu" && !(await navigator.gpu?.requestAdapter())) {
      throw new Error("this browser offers no WebGPU adapter");
    }
    if (api === "webnn") webnn = await findWebNN();
    ort = await import(`./${bundle}`);
    ort.env.webgpu.powerPreference = "high-performance";
    if (threads) ort.env.wasm.numThreads = threads;
    const { fullVersionList } = await navigator.userAgentData.getHighEntropyValues(["fullVersionList"]);
    const brands = fullVersionList.filter(({ brand }) => !/Not.A.Brand/.test(brand));
    const { brand, version } = brands.find(({ brand }) => brand !== "Chromium") ?? brands[0];
    return { value: { runtime: ort.env.versions.web, browser: `${brand} ${version}` } };
  },

  async open({ graph, data, options, dimensions }) {
    await release();
    // The runtime passes over an option that it does not know, so note which ones it reads.
    const unread = new Set(Object.keys(options.provider));
    const given = Object.entries(options.provider).map(([key, text]) => [key, BOOLEANS.get(text) ?? text]);
    const provider = new Proxy(
      { ...webnn?.options, ...Object.fromEntries(given), name: api },
      { get: (target, key) => (unread.delete(key), target[key]) },
    );
    const resident = api === "webgpu" ? options.resident : [];
    session = await ort.InferenceSession.create(graph, {
      ...options.session,
      executionProviders: [provider],
      externalData: data.map(([path, address]) => ({ path, data: address })),
      freeDimensionOverrides: dimensions,
      preferredOutputLocation: Object.fromEntries(resident.map((name) => [name, "gpu-buffer"])),
      enableProfiling: true,
      logSeverityLevel: 3,
    });
    unprofiled = true;
    if (unread.size) {
      throw new Failure("option-ignored", `onnxruntime-web never read the option ${[...unread].join(", ")}`);
    }
    if (api === "webgpu") watch(await ort.env.webgpu.device);
  },

  // The runtime gives up its device, and every compiled shader, with its last session.
  settle() {
    settled = session;
    if (api === "webgpu") return { value: describe(gpu.adapterInfo, gpu.features.has("shader-f16")) };
    return { value: webnn?.device ?? { name: "WebAssembly", kind: "cpu", f16: true } };
  },

  async close() {
    for (const input of [...held.keys()]) forget(input);
    await release();
  },

  hold({ shared }, tensors) {
    for (const [input, tensor] of Object.entries(tensors)) {
      forget(input);
      held.set(input, { tensor: shared ? upload(tensor) : tensor, shared });
    }
  },

  async held({ input }) {
    const { tensor } = held.get(input);
    await tensor.getData(true);
    return { tensors: { [input]: tensor } };
  },

  async run({ cache, outputs }, feeds) {
    const fetches = Object.fromEntries(outputs.map((name) => [name, null]));
    for (const [past, present] of cache) {
      const { tensor, shared } = held.get(past);
      feeds[past] = tensor;
      fetches[present] = shared ? tensor : null;
    }
    const results = await session.run(feeds, fetches);
    for (const [past, present] of cache.filter(([past]) => !held.get(past).shared)) {
      forget(past);
      held.set(past, { tensor: results[present], shared: false });
    }
    const shapes = Object.fromEntries([...held].map(([input, { tensor }]) => [input, tensor.dims]));
    const tensors = Object.fromEntries(Object.entries(results).filter(([name]) => outputs.includes(name)));
    return { value: { shapes, profile: unprofiled ? await endProfiling() : null }, tensors };
  },
};

async function release() {
  if (session !== settled) await session?.release();
  session = undefined;
}

function forget(input) {
  const { tensor, shared } = held.get(input) ?? {};
  // A tensor does not own a buffer that it was given.
  if (shared) tensor.gpuBuffer.destroy();
  tensor?.dispose();
  held.delete(input);
}

function upload({ data, type, dims }) {
  const buffer = gpu.createBuffer({
    size: Math.ceil(data.byteLength / 16) * 16,
    usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
  });
  gpu.queue.writeBuffer(buffer, 0, bytesOf(data));
  return ort.Tensor.fromGpuBuffer(buffer, { dataType: type, dims });
}

async function endProfiling() {
  const start = printed.length;
  await session.endProfiling();
  unprofiled = false;
  const lines = printed.splice(start);
  return lines.slice(lines.indexOf("["), lines.lastIndexOf("]") + 1).join("\n");
}

function watch(device) {
  if (device === gpu) return;
  if (gpu) throw new Failure("crash", "the runtime replaced its WebGPU device");
  gpu = device;
  gpu.lost.then(({ message }) => report(new Failure("crash", `the WebGPU device was lost: ${message}`)));
  // JSEP only logs these, and returns whatever the buffer held.
  gpu.addEventListener("uncapturederror", ({ error }) => report(new Error(`WebGPU: ${error.message}`)));
}

function describe(info, f16) {
  const emulated = info.isFallbackAdapter || info.type === "CPU" || info.architecture === "swiftshader";
  const name = info.description || `${info.vendor} ${info.architecture}`;
  return { name, kind: emulated ? "software" : "hardware", driver: info.driver || null, f16 };
}

/** WebNN does not name its device. It is asked for the GPU where WebGPU has a real one, else for the CPU. */
async function findWebNN() {
  const adapter = await navigator.gpu?.requestAdapter();
  const onGpu = adapter && describe(adapter.info).kind === "hardware";
  const options = { deviceType: onGpu ? "gpu" : "cpu" };
  if (!navigator.ml) throw new Error("this browser offers no WebNN: it has no navigator.ml");
  const context = await navigator.ml.createContext(options).catch((error) => {
    throw new Error(`this browser offers no WebNN: ${error.message}`);
  });
  const f16 = context.opSupportLimits().matmul.a.dataTypes.includes("float16");
  return { options, device: { name: `WebNN ${options.deviceType}`, kind: onGpu ? "hardware" : "cpu", f16 } };
}

function bytesOf(array) {
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

function decode(message) {
  let offset = 4 + new DataView(message).getUint32(0, true);
  const { body, tensors } = JSON.parse(new TextDecoder().decode(message.slice(4, offset)));
  const named = tensors.map(({ name, element, shape, size }) => {
    if (!TYPES[element]) throw new Error(`\`${name}\` is ${element}, which onnxruntime-web cannot be fed`);
    const [type, Values] = TYPES[element];
    return [name, new ort.Tensor(type, new Values(message.slice(offset, (offset += size))), shape)];
  });
  return [body, Object.fromEntries(named)];
}

function encode({ tensors = {}, ...body }) {
  const entries = Object.entries(tensors).map(([name, { type, dims, data }]) => {
    const element = Object.keys(TYPES).find((element) => TYPES[element][0] === type);
    return { name, element, shape: dims, size: data.byteLength };
  });
  const log = printed.splice(0);
  const header = new TextEncoder().encode(JSON.stringify({ body: { ...body, log }, tensors: entries }));
  const parts = [Uint32Array.of(header.length), header, ...Object.values(tensors).map(({ data }) => data)];
  // Not a Blob, which the browser pages to disk and caps.
  const message = new Uint8Array(parts.reduce((size, part) => size + part.byteLength, 0));
  parts.reduce((offset, part) => (message.set(bytesOf(part), offset), offset + part.byteLength), 0);
  return message;
}

async function obey(message) {
  try {
    if (trouble) throw trouble;
    const [command, tensors] = decode(message);
    const interrupted = new Promise((_, reject) => (interrupt = reject));
    return encode((await Promise.race([interrupted, commands[command.name](command, tensors)])) ?? {});
  } catch (thrown) {
    const error = trouble ?? thrown;
    // A trap is what an abort or a wild pointer looks like in WebAssembly.
    const kind = error.kind ?? (error instanceof WebAssembly.RuntimeError ? "crash" : "error");
    // Older builds throw a C++ exception as its bare address.
    const message = typeof error === "number" ? "a C++ exception without its message" : `${error.message ?? error}`;
    return encode({ failure: { kind, message } });
  }
}

// The runtime's asynchronous calls can throw where nothing awaits them, and then never return.
addEventListener("unhandledrejection", ({ reason }) => report(reason));

const socket = new WebSocket(new URL("socket", location.href.replace("http", "ws")));
socket.binaryType = "arraybuffer";
socket.onmessage = async ({ data }) => socket.send(await obey(data));
