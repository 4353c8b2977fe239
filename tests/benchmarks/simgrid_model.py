"""The same scheduler in SimGrid, for the Python that has its bindings (Debian: python3-simgrid).

It reads graphs and times as JSON, and prints each run's makespan and the CPU time of all. Each
worker is an actor. To spare SimGrid every call that it can, there is no dispatcher, a task is a
sleep, and a worker that finishes takes the next task without waiting to be woken.
"""

import json
import sys
import time
from collections import deque

import simgrid


class Scheduler:
    def __init__(self, job):
        self.successors, self.inputs, self.runs = (
            job["successors"],
            job["inputs"],
            iter(job["times"]),
        )
        self.ready, self.idle, self.wake = deque(), 0, simgrid.Semaphore(0)
        self.makespans = []
        self.next_run(0)

    def next_run(self, now):
        self.times, self.began = next(self.runs, None), now
        self.waiting, self.left = list(self.inputs), len(self.inputs)
        self.ready += [node for node, count in enumerate(self.inputs) if self.times and not count]

    def work(self):
        while self.times:
            if not self.ready:
                self.idle += 1
                self.wake.acquire()
                continue
            node = self.ready.popleft()
            simgrid.this_actor.sleep_for(self.times[node] / 1e6)
            self.settle(node)
            for _ in range(min(self.idle, len(self.ready) - 1) if self.times else self.idle):
                self.idle -= 1
                self.wake.release()

    def settle(self, node):
        for successor in self.successors[node]:
            self.waiting[successor] -= 1
            if not self.waiting[successor]:
                self.ready.append(successor)
        self.left -= 1
        if not self.left:
            self.makespans.append(round(((now := simgrid.Engine.clock) - self.began) * 1e6))
            self.next_run(now)


def main():
    job = json.load(sys.stdin)
    engine = simgrid.Engine(["simgrid_model", "--log=root.thres:critical"])
    zone = simgrid.NetZone.create_full_zone("all")
    hosts = [zone.create_host(f"worker {n}", 1e9).seal() for n in range(job["workers"])]
    zone.seal()
    scheduler = Scheduler(job)
    for host in hosts:
        simgrid.Actor.create(host.name, host, scheduler.work)
    began = time.process_time()
    engine.run()
    print(json.dumps({"makespans": scheduler.makespans, "seconds": time.process_time() - began}))


if __name__ == "__main__":
    main()
