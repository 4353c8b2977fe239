# With two workers, first come, first served leaves c until last and takes 5 s. With
# -e ready:order=critical, c goes first because d waits for it: 4 s.
name: long-path-first
nodes:
  a: {time: 1s}
  b: {time: 1s}
  c: {time: 1s}
  d: {time: 3s, after: c}
settings: {workers: 2}
