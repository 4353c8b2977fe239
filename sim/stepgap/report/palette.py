"""One colour means one cause, everywhere. The hues are Okabe and Ito's colour-blind-safe set."""

CRITICAL = "#2B3440"
WORK = "#B8C0CA"
CAUSES = {
    "join": "#F0E442",
    "barrier": "#D55E00",
    "queue": "#0072B2",
    "dispatcher": "#009E73",
    "overhead": "#CC79A7",
}
LIGHT = {"join", "overhead"}  # these take dark text
