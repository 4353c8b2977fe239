# The process dies 1.3 s in. With checkpoints only the running node repeats; without, the card is
# charged twice.
name: crash-recovery
nodes:
  validate: {time: 400ms}
  charge card: {time: 600ms, after: validate}
  book: {time: 600ms, after: charge card}
  confirm: {time: 200ms, after: book}
settings: {crash: 1.3s}
