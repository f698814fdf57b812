"""A real Dask cluster on loopback, and a way to lose one of its workers."""

import threading
import time
from contextlib import contextmanager

import joblib
import psutil
from distributed import Client, LocalCluster, get_task_stream


@contextmanager
def local_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@contextmanager
def on_workers(client, name):
    """Run joblib on the cluster, and check that it ran a task with `name` in its key."""
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield
    assert any(name in str(task["key"]) for task in stream.data), "no task reached a worker"


@contextmanager
def losing_a_worker(client, name, after=0.0):
    """Run joblib on the cluster, and kill a worker while it has a task with `name` in its key."""
    stopped, finished = [], threading.Event()

    def stop_a_busy_worker():
        finished.wait(after)
        while not finished.is_set():
            for nanny in client.cluster.workers.values():
                worker = client.cluster.scheduler.workers.get(nanny.worker_address)
                if worker and any(name in str(task.key) for task in list(worker.processing)):
                    time.sleep(0.2)
                    psutil.Process(nanny.pid).kill()
                    return stopped.append(nanny.worker_address)
            time.sleep(0.02)

    client.wait_for_workers(2)
    watcher = threading.Thread(target=stop_a_busy_worker)
    watcher.start()
    try:
        with joblib.parallel_config(backend="dask"):
            yield
    finally:
        finished.set()
        watcher.join()
    assert stopped, "no task reached a worker"
