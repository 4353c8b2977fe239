"""One colour means one cause, everywhere.

The hues are Okabe and Ito's colour-blind-safe set, and three of Paul Tol's muted set.
"""

CRITICAL = "#2B3440"
WORK = "#B8C0CA"
CAUSES = {
    "join": "#DDCC77",
    "barrier": "#D55E00",
    "crash": "#882255",
    "pause": "#999933",
    "delivery": "#56B4E9",
    "persist": "#E69F00",
    "dispatcher": "#009E73",
    "retry": "#F0E442",
    "queue": "#0072B2",
    "overhead": "#CC79A7",
}
LIGHT = {"join", "pause", "delivery", "persist", "retry", "overhead"}  # these take dark text
