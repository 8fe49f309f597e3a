"""After any sequence of actions, a run that exits 0 has the results of a fresh run, and no run
destroys a file of the user's.

Each sequence starts where the last one ended. LUCFLOW_SEQUENCES sets how many are run, and
LUCFLOW_SEED seeds them.
"""

import hashlib
import os
import random
import shutil
import signal
import time
from contextlib import suppress
from fnmatch import fnmatch

import numpy as np
import psutil
import pytest
from support import (
    CLASSES,
    ROOT,
    find_server,
    hash_results,
    list_workers,
    run_study,
    start_run,
    write_raster,
    write_study,
)

from lucflow.demo.landscape import LandscapeGenerator

URBANISATION, DEFORESTATION = "agriculture -> built-up", "forest -> agriculture"
BASE_SCENARIO = {"years": [2020], "realisations": 1}
CHOICES = {
    "seed": [0, 1],
    "momentum": [0.6, 0.2],
    "models": [*[["logistic"], ["forest"], ["logistic", "forest", "ensemble"]] * 2, ["geo-net"]],
    "model_settings": [
        {
            "logistic": {"cells": cells},
            "forest": {"trees": size},
            "geo-net": {"steps": size, "rounds": 1},
        }
        for cells, size in ((200, 2), (200, 3), (300, 3))
    ],
    "transitions": [[URBANISATION], [URBANISATION, DEFORESTATION]],
    "drivers": [{}, {"height": {"raster": "height.tif"}}, {"other": {"raster": "height.tif"}}],
    "allocation": [{}, {"prune_factor": 3}, {"mean": 2}],
    "trend": [{}, {"since": 2005}],
    "keep_models": [False, True],
    "scenarios": [
        {},
        {"a": BASE_SCENARIO},
        {"a": BASE_SCENARIO | {"years": [2018, 2025]}},
        {
            "a": BASE_SCENARIO,
            "b": BASE_SCENARIO | {"multiply": {URBANISATION: 0.5}, "realisations": 2},
        },
    ],
    "years": [(2000, 2005, 2010), (1995, 2000, 2005, 2010), (2000, 2005, 2015), (2005, 2010)],
    "crs": ["EPSG:32654", "EPSG:32653"],
    "classes": [
        CLASSES,
        CLASSES | {1: {"name": "water", "color": "#123456"}},
        CLASSES | {1: "lakes"},
    ],
    "height.tif": [0, 1],
    "landuse_2005.tif": [0, 1],
    "landuse_2010.tif": [0, 1],
}
# The files that each target must write. Other current results may exist too.
TARGET_OUTPUTS = {
    "prepare": ["prepared/*", "tables/transitions.csv"],
    "features": ["features/*"],
    "train": ["models/{period}/*"],
    "predict": ["probability/*"],
    "simulate": ["probability/*", "simulation/*"],
    "evaluate": ["simulation/*", "tables/simulation*", "tables/importance.csv", "provenance.json"],
    "backtest": ["backtest/*", "tables/backtest*"],
    "project": ["projection/*", "tables/areas.csv", "provenance.json"],
    "report": ["report.html", "figures/*", "simulation/*", "prepared/*"],
}
HINDCAST_TARGETS = ("predict", "simulate", "evaluate", "backtest")
USER_RULE = """
include: "{root}/Snakefile"

rule mine:
    input: "results/study/{source}"
    output: "mine.txt"
    shell: "(echo {version}; cat {{input}}) > {{output}}"
"""
# lucflow's logs and run state, and the directories that it deletes once a job has ended.
INTERNAL_PATTERNS = (
    "logs/*",
    "benchmarks/*",
    "work/locks/*",
    "work/check*",
    "work/staging/*",
    "*/.*",
)


class StudyFuzzer:
    """Applies random edits, runs and faults to one study. Each action returns what it chose."""

    def __init__(self, directory, seed):
        self.directory = directory
        self.rng = random.Random(seed)
        self.history = []
        self.state = {key: values[0] for key, values in CHOICES.items()}
        generator = LandscapeGenerator(56, 0)
        self.layers = {"height.tif": [generator.elevation, generator.generate_noise(4)]}
        codes = generator.generate_initial_map()
        for year in range(1995, 2020, 5):
            self.layers[f"landuse_{year}.tif"] = [
                codes,
                np.where(generator.generate_noise(1) > 2.2, 3, codes).astype(np.uint8),
            ]
            codes = generator.generate_next_map(codes)
        self.results = directory / "results/study"
        self.user_file_hashes = set()
        self.rule_version = 0
        directory.mkdir()
        for name in self.layers:
            self.write_input(name)
        self.write_input("study")

    def write_input(self, key):
        state = dict(self.state)
        if key in self.layers:
            write_raster(self.directory / key, self.layers[key][state.get(key, 0)], crs=None)
            os.utime(self.directory / key, (1e9, 1e9))
        maps = {year: f"landuse_{year}.tif" for year in state.pop("years")}
        land_use = {"maps": maps, "crs": state.pop("crs"), "classes": state.pop("classes")}
        write_study(
            self.directory,
            land_use=land_use,
            **{k: v for k, v in state.items() if k not in self.layers},
        )

    def choose_target(self):
        targets = [*TARGET_OUTPUTS, "report", "report"]
        if len(self.state["years"]) < 3:
            targets = [name for name in targets if name not in HINDCAST_TARGETS]
        return self.rng.choice(targets)

    def choose_result_path(self, predicate):
        paths = sorted(
            path for path in self.directory.glob("results/study/**/*") if predicate(path)
        )
        output_paths = [
            path for path in paths if not {"set-aside", "logs", "benchmarks"} & set(path.parts)
        ]
        return self.rng.choice((output_paths if self.rng.random() < 0.9 else paths) or [None])

    def edit_input(self):
        key = self.rng.choice(list(CHOICES))
        self.state[key] = self.rng.choice([v for v in CHOICES[key] if v != self.state[key]])
        self.write_input(key)
        return key, self.state[key]

    def run_random_target(self):
        run_study(self.directory, target := self.choose_target())
        return target

    def run_user_rule(self):
        """Its output must follow its input, and any edit of its command."""
        years = self.state["years"]
        sources = ["tables/transitions.csv"]
        sources.append("models/{}-{}/best/choice.json".format(*years[-3:][:2]))
        if len(years) > 2:
            sources.append(f"probability/{self.state['models'][0]}/3-4.tif")
        if scenario := self.state["scenarios"].get("a"):
            sources.append(f"projection/a/{scenario['years'][0]}.tif")
        source = self.rng.choice(sources)
        output = self.directory / "mine.txt"
        if self.rng.random() < 0.3:
            self.rule_version += 1
        rule = USER_RULE.format(root=ROOT, source=source, version=self.rule_version)
        (self.directory / "Snakefile").write_text(rule)
        run_study(self.directory, "mine", "--snakefile", "Snakefile")
        expected = b"%d\n" % self.rule_version + (self.results / source).read_bytes()
        assert output.read_bytes() == expected, (source, self.history[-20:])
        return source

    def add_user_file(self):
        """Add a file to any directory, edit a style, or overwrite a result."""
        kind = self.rng.choice(["new", "new", "style", "overwrite"])
        patterns = {"new": "**/", "style": "**/*.qml", "overwrite": "**/*.*"}
        paths = [
            path
            for path in sorted(self.results.glob(patterns[kind]))
            if not any(fnmatch(str(path.relative_to(self.results)), p) for p in INTERNAL_PATTERNS)
            and "set-aside" not in path.parts
            and (kind == "new" or path.is_file())
        ]
        if not paths:
            return None
        content = f"<user>{self.rng.random()}</user>".encode()
        path = self.rng.choice(paths)
        if kind == "new":
            path /= self.rng.choice(["notes.txt", "park.gpkg", "my map.qgz"])
        path.write_bytes(content)
        self.user_file_hashes.add(hashlib.sha256(content).hexdigest())
        return kind, path

    def find_user_files(self):
        paths = (path for path in self.results.rglob("*") if path.is_file())
        small_contents = (path.read_bytes() for path in paths if path.stat().st_size < 100)
        return self.user_file_hashes & {
            hashlib.sha256(content).hexdigest() for content in small_contents
        }

    def kill_process(self):
        """Kill one job, as the OOM killer does, or the workers' server, or the whole run."""
        target = self.choose_target()
        process = start_run(self.directory, target)
        seen_workers = set()
        worker_count = self.rng.randint(1, 10)
        kill_scope = self.rng.choice(["job", "run"] * 4 + ["server"])
        while process.poll() is None and len(seen_workers) < worker_count:
            seen_workers |= set(workers := list_workers(process))
            time.sleep(0.002)
        time.sleep(self.rng.random() * 0.04)
        with suppress(psutil.Error, ProcessLookupError):
            if kill_scope == "run":
                os.killpg(process.pid, signal.SIGKILL)
            elif kill_scope == "server" and (server := find_server(process)):
                server.kill()
            for worker in workers if seen_workers else ():
                worker.kill()
        process.wait()
        while any(worker.is_running() and worker.status() != "zombie" for worker in seen_workers):
            time.sleep(0.01)
        return target, worker_count, kill_scope

    def delete_result(self):
        if path := self.choose_result_path(lambda path: True):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        return path

    def truncate_result(self):
        if path := self.choose_result_path(lambda path: path.is_file()):
            os.truncate(path, path.stat().st_size // 2)
        return path

    def copy_study(self):
        moved = self.directory.rename(self.directory.with_name("original"))
        shutil.copytree(
            moved, self.directory, ignore=shutil.ignore_patterns(".*"), copy_function=shutil.copy
        )
        shutil.rmtree(moved)
        # Without its metadata, Snakemake cannot notice an edit of the user's own rule.
        (self.directory / "mine.txt").unlink(missing_ok=True)

    def run_sequence(self):
        """Apply random actions and then a run, and return that run's target."""
        weights = {
            self.edit_input: 8,
            self.run_random_target: 1,
            self.run_user_rule: 2,
            self.kill_process: 2,
            self.add_user_file: 4,
            self.delete_result: 3,
            self.truncate_result: 2,
            self.copy_study: 1,
        }
        actions = self.rng.choices([*weights], [*weights.values()], k=self.rng.randint(2, 6))
        for action in [*actions, self.run_random_target]:
            self.history.append((action.__name__, outcome := action()))
            if action in (self.add_user_file, self.delete_result, self.truncate_result):
                self.user_file_hashes = self.find_user_files()  # the user may destroy their own
            assert self.find_user_files() == self.user_file_hashes, self.history[-20:]
        return outcome


def compute_expected_hashes(fuzzer, directory, target, names):
    """Return a fresh run's results for `target`, and for all targets if those lack `names`."""
    ignored = shutil.ignore_patterns("results", ".snakemake")
    shutil.copytree(fuzzer.directory, directory, ignore=ignored)
    for targets in ([target], ["report", "project"]):
        run_study(directory, *targets)
        if names <= (results := hash_results(directory)).keys():
            break
    shutil.rmtree(directory)
    return results


@pytest.mark.slow
def test_random_sequences_end_with_the_results_of_a_fresh_run(tmp_path):
    fuzzer = StudyFuzzer(tmp_path / "fuzzed", int(os.environ.get("LUCFLOW_SEED", 0)))
    run_study(fuzzer.directory)
    for index in range(int(os.environ.get("LUCFLOW_SEQUENCES", 1))):
        target = fuzzer.run_sequence()
        files = hash_results(fuzzer.directory)
        unrelated_files = {
            name for name in files if name.endswith(("notes.txt", "park.gpkg", ".qgz"))
        }
        actual = {name: digest for name, digest in files.items() if name not in unrelated_files}
        # A style that the user edited stays, and a GIS's file need only be well-formed.
        edited_styles = {
            n
            for n in actual
            if n.endswith((".qml", ".xml")) and actual[n] in fuzzer.user_file_hashes
        }
        expected = compute_expected_hashes(
            fuzzer, tmp_path / "fresh", target, actual.keys() - edited_styles
        )
        period = "{}-{}".format(*fuzzer.state["years"][-3:][:2])
        patterns = [pattern.format(period=period) for pattern in TARGET_OUTPUTS[target]]
        missing = {n for n in expected if any(fnmatch(n, p) for p in patterns)} - actual.keys()
        stale = {
            name for name in actual.keys() - edited_styles if actual[name] != expected.get(name)
        }
        assert not missing and not stale, (index, missing, stale, fuzzer.history[-20:])
        print(f"sequence {index + 1} ended with {target} and {len(actual)} files", flush=True)
