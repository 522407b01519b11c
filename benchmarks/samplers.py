"""DGL and PyG as consumers: `python -m benchmarks.samplers dgl|pyg PIPELINE`.

It runs in the peer's own environment, reads the pipeline file that Stoker is given, and obeys the
commands of consume.cpp.
"""

import importlib
import json
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.consumer import Pipeline
from benchmarks.peers import CPUS, load_torch
from benchmarks.workload import Batch

# A batch in the peer's own form, as a function that rewrites it in Stoker's. Only `show` calls it.
Sample = Callable[[], Batch]


def load_graph(pipeline: Pipeline) -> tuple[Any, Any]:
    """Edges and features, if any. From NumPy, because torch's own memory has no huge pages."""
    torch = load_torch()
    x = pipeline["fields"].get("x")
    edges = torch.from_numpy(np.load(pipeline["neighbors"]["edges"]))
    return edges, torch.from_numpy(np.load(x["source"]["path"])) if x else None


def dgl_samples(pipeline: Pipeline) -> Iterator[Sample]:
    torch, dgl = load_torch(), importlib.import_module("dgl")
    edges, features = load_graph(pipeline)
    graph = dgl.graph(tuple(edges.int()), num_nodes=pipeline["neighbors"]["nodes"]).formats("csc")
    graph.create_formats_()
    del edges
    # That advice is about worker processes, and DGL is faster on its own threads.
    warnings.filterwarnings("ignore", "Dataloader CPU affinity")
    # DGL lists fan-outs and blocks from the outermost hop inwards. Its fused sampler is wrong for
    # int32 ids, and with int64 ids it is slower than this.
    sampler = dgl.dataloading.NeighborSampler(pipeline["neighbors"]["fanouts"][::-1], fused=False)
    loader = dgl.dataloading.DataLoader(
        graph, graph.nodes(), sampler, batch_size=pipeline["batch"]["size"], shuffle=True,
        drop_last=True,
    )  # fmt: skip

    def sample(nodes: Any, seeds: Any, blocks: Any) -> Sample:
        gathered = {} if features is None else {"x": features.index_select(0, nodes)}
        hops = blocks[::-1]
        return lambda: {
            "index": seeds,
            "nodes": nodes,
            "edge_index": torch.cat([torch.stack(hop.edges()) for hop in hops], 1),
            "edges": torch.cat([hop.edata[dgl.EID] for hop in hops]),
            "nodes.counts": np.diff([0, len(seeds), *(hop.num_src_nodes() for hop in hops)]),
            "edges.counts": [hop.num_edges() for hop in hops],
            **gathered,
        }

    while True:
        for batch in loader:
            yield sample(*batch)


def pyg_samples(pipeline: Pipeline) -> Iterator[Sample]:
    pyg = importlib.import_module("torch_geometric")
    edges, features = load_graph(pipeline)
    loader = pyg.loader.NeighborLoader(
        pyg.data.Data(features, edges, num_nodes=pipeline["neighbors"]["nodes"]),
        pipeline["neighbors"]["fanouts"],
        batch_size=pipeline["batch"]["size"],
        shuffle=True,
        drop_last=True,
        # Its sampler has one thread, so it takes processes to use every CPU.
        num_workers=CPUS,
        persistent_workers=True,
    )

    def sample(batch: Any) -> Sample:
        return lambda: {
            "index": batch.input_id,
            "nodes": batch.n_id,
            "edge_index": batch.edge_index,
            "edges": batch.e_id,
            "nodes.counts": batch.num_sampled_nodes,
            "edges.counts": batch.num_sampled_edges,
            **({} if features is None else {"x": batch.x}),
        }

    while True:
        yield from map(sample, loader)


def show(batch: Batch) -> None:
    arrays = {name: np.asarray(values) for name, values in batch.items()}
    header = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    print(json.dumps(header), flush=True)
    sys.stdout.buffer.writelines(array.tobytes() for array in arrays.values())
    sys.stdout.buffer.flush()


def take(samples: Iterator[Sample], seconds: float) -> float:
    """Batches a second."""
    start = time.perf_counter()
    batches = 0
    while (elapsed := time.perf_counter() - start) < seconds:
        next(samples)
        batches += 1
    return batches / elapsed


def answer(value: float) -> None:
    """Waits for worker processes to fill their queues, or they would slow the next contender."""
    this = importlib.import_module("psutil").Process()

    def cpu_seconds() -> float:
        return float(sum(sum(each.cpu_times()[:2]) for each in [this, *this.children()]))

    before = -1.0
    while (now := cpu_seconds()) - before > 0.015:
        before = now
        time.sleep(0.2)
    print(value, flush=True)


def main() -> None:
    start = time.perf_counter()
    pipeline = json.loads(Path(sys.argv[2]).read_text())
    samples = {"dgl": dgl_samples, "pyg": pyg_samples}[sys.argv[1]](pipeline)
    next(samples)
    answer(time.perf_counter() - start)

    for line in sys.stdin:
        match line.split():
            case ["show"]:
                show(next(samples)())
            case ["run", warm_up, seconds]:
                take(samples, float(warm_up))
                answer(take(samples, float(seconds)) * pipeline["batch"]["size"])
            case _:
                sys.exit(f"not a command: {line}")


if __name__ == "__main__":
    main()
