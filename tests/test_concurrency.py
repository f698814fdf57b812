"""Threads, forks and Ctrl-C."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import joblib
import pymc as pm
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pmprog import LogisticModel, resources
from pmprog.inference import nuts
from pmprog.inference.edits import EditedGraph
from tests.report.fits import quick
from tests.results import fits

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_fits_give_blas_its_threads_back():
    resources._pools.cache_clear()  # earlier tests may have loaded more libraries
    first, second = ExitStack(), ExitStack()
    with threadpool_limits(2, "blas"):
        first.enter_context(resources.single_blas_thread())
        second.enter_context(resources.single_blas_thread())
        first.close()
        assert blas_threads() == {1}
        second.close()
        assert blas_threads() == {2}


def test_a_child_can_fit_whatever_another_thread_held_when_it_was_forked():
    fits.plain()
    holding, forked = threading.Event(), threading.Event()

    def busy():
        with ExitStack() as held:
            for _ in range(joblib.cpu_count()):
                held.enter_context(nuts._CORES)
            held.enter_context(resources.single_blas_thread())
            with resources.LOADING:
                holding.set()
                forked.wait(0.2)
            forked.wait()

    job = LogisticModel(source_dimension=2, classic=True), fits.plain_cohort()
    child = multiprocessing.get_context("fork").Process(target=quick, args=job)
    threading.Thread(target=busy).start()
    holding.wait()
    child.start()
    forked.set()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_reports_from_several_threads_are_the_serial_one(tmp_path):
    paths = [tmp_path / f"{i}.html" for i in range(3)]
    fits.plain().report(paths[0])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fits.plain().report, paths[1:]))
    assert len({path.read_bytes() for path in paths}) == 1


def test_personalize_is_the_same_on_the_multiprocessing_backend():
    fit = fits.plain()
    visits = fit.simulate(70, seed=0)
    with joblib.parallel_config(backend="multiprocessing"):
        found = fit.personalize(visits, seed=0, draws=50)
    assert found.draws.equals(fit.personalize(visits, seed=0, draws=50).draws)


def test_ctrl_c_inside_an_edited_graphs_density_stops_the_fit(monkeypatch):
    model, visits = LogisticModel(source_dimension=2, classic=True), fits.plain_cohort()
    with model.build_model(visits) as graph:
        pm.Potential("pull", -(graph["xi_std"] ** 2))
    density, presses = EditedGraph.__call__, [signal.SIGINT]

    def interrupted(*arguments):
        if presses:
            os.kill(os.getpid(), presses.pop())
        return density(*arguments)

    monkeypatch.setattr(EditedGraph, "__call__", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(visits, graph=graph, seed=0, draws=10, max_rounds=1, progress=False)
    finally:
        signal.signal(signal.SIGINT, before)
