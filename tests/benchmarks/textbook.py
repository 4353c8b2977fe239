"""The model that a SimPy tutorial leads to: worker processes, a dispatcher and two Stores."""

import simpy


def makespan(successors, inputs, times, workers):
    env = simpy.Environment()
    ready, done = simpy.Store(env), simpy.Store(env)
    waiting = list(inputs)
    stamps = []

    def worker():
        while True:
            node, queued = yield ready.get()
            start = env.now
            yield env.timeout(times[node])
            stamps.append((node, queued, start, env.now))
            done.put(node)

    def dispatcher():
        for node, count in enumerate(inputs):
            if not count:
                ready.put((node, env.now))
        for _ in inputs:
            for successor in successors[(yield done.get())]:
                waiting[successor] -= 1
                if not waiting[successor]:
                    ready.put((successor, env.now))

    for _ in range(workers):
        env.process(worker())
    env.run(env.process(dispatcher()))
    return env.now
