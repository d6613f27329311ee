// BullMQ's workers (`work`) and its producer (`MODE START STOP DELAY`): the twin of jobs.py and produce.py.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker as Thread, isMainThread, workerData } from "node:worker_threads";
import { Queue, Worker } from "bullmq";
import Redis from "ioredis";

const work = JSON.parse(process.env.BENCH_WORK);
const folder = process.env.BENCH_FOLDER;
const [, scheme, hosts, service] = process.env.BENCH_URL.match(/^(.+):\/\/([^/]+)\/?([^/]*)/);
const nodes = hosts.split(",").map((node) => ({ host: node.split(":")[0], port: Number(node.split(":")[1]) }));
const names = Array.from({ length: work.queues }, (_, n) => (scheme === "redis+cluster" ? `{q${n}}` : `q${n}`));
const now = () => Number(process.hrtime.bigint()) / 1e9;

function connect() {
  const options = { maxRetriesPerRequest: null };
  if (scheme === "redis+cluster") return new Redis.Cluster(nodes, { redisOptions: options });
  if (scheme === "redis+sentinel") return new Redis({ sentinels: nodes, name: service, ...options });
  return new Redis({ ...nodes[0], ...options });
}

function serve(memory) {
  const finished = new Float64Array(memory);
  const failed = new Uint8Array(finished.length);
  let held = true;
  async function run({ data: { n } }) {
    if (held) {
      fs.writeFileSync(`${folder}/arrived`, "");
      fs.closeSync(fs.openSync(`${folder}/go`, "r"));
      held = false;
    }
    if (work.kind === "flaky" && !failed[n]++) throw new Error("the first attempt fails");
    if (work.kind === "wait") await sleep(work.lengths[0] * 1000);
    if (work.kind === "compute") for (const end = now() + work.lengths[n % work.lengths.length]; now() < end; );
    finished[n] = now();
    if (work.kind === "result") return { invoice: n };
  }
  // A row's concurrency is for each of two workers, and BullMQ is faster as one. Heavy jobs get less, as in Dramatiq.
  const heavy = work.kind === "compute" || work.payload > 100_000;
  const concurrency = 2 * work.concurrency || (heavy ? 10 : Math.max(4, 100 / work.queues));
  const limiter = work.option === "rate" ? { max: 1_000_000, duration: 1000 } : undefined;
  const connection = connect().setMaxListeners(0);
  for (const name of names) new Worker(name, run, { connection, concurrency, limiter });
}

function startWorkers() {
  // Node can't map a file, so jobs write to memory, which is copied to the ledger's first column.
  const file = fs.openSync(`${folder}/ledger`, "r+");
  const memory = new SharedArrayBuffer(fs.fstatSync(file).size / 2);
  setInterval(() => fs.writeSync(file, new Uint8Array(memory), 0, memory.byteLength, 0), 100);
  if (work.kind === "compute") for (const _ of [1, 2]) new Thread(new URL(import.meta.url), { workerData: memory });
  else serve(memory);
}

async function produce(mode, start, stop, delay) {
  const connection = connect().setMaxListeners(0);
  const queues = names.map((name) => new Queue(name, { connection }));
  await Promise.all(queues.map((queue) => queue.waitUntilReady()));
  const text = "x".repeat(work.payload) || undefined;
  const order = (id) => ({ id, customer: "ada@example.com", items: ["tea", "milk"], total: 12.5 });
  const job = (n) => ({
    name: "shop.tasks.job",
    data: work.kind === "order" ? { n, order: order(n) } : { n, text },
    opts: {
      removeOnComplete: work.kind !== "result",
      ...(work.kind === "flaky" && { attempts: work.attempts }),
      ...(work.option === "key" && { jobId: `job-${n}` }),
      ...(work.option === "priority" && { priority: 1 + (n % 10) }),
      ...(delay && { delay: delay * 1000 }),
    },
  });

  const times = [];
  const warm = start + Math.floor((stop - start) / 5);
  for (const [from, to] of [[start, warm], [warm, stop]]) {
    if (mode === "bulk") {
      const size = Math.min(1000, Math.ceil((to - from) / queues.length), Math.ceil(1e7 / (work.payload + 1)));
      for (let n = from, turn = 0; n < to; n += size, turn++) {
        const jobs = Array.from({ length: Math.min(size, to - n) }, (_, offset) => job(n + offset));
        await queues[turn % queues.length].addBulk(jobs);
      }
    } else {
      for (let n = from; n < to; n++) {
        if (mode === "paced") await sleep(3).then(() => times.push(now() + delay));
        const { name, data, opts } = job(n);
        await queues[0].add(name, data, opts);
      }
    }
    if (mode !== "paced") times.push(now());
  }
  process.stdout.write(JSON.stringify(times), () => process.exit());
}

const [mode, ...numbers] = process.argv.slice(2);
if (!isMainThread) serve(workerData);
else if (mode === "work") startWorkers();
else await produce(mode, ...numbers.map(Number));
