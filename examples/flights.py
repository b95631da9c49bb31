"""From 336,776 flights to a regression between the delay histograms of routes."""

import sda_jax as sda

flights = sda.datasets.load_flights()
routes = sda.aggregate(flights, by=["origin", "dest"], histograms=["dep_delay", "arr_delay"])
print(f"{len(flights):,} flights on {len(routes)} routes\n")
print(routes.head(), sda.describe(routes).round(2), sda.corr(routes).round(3), sep="\n\n")

complete = routes.dropna()
model = sda.DSDRegression().fit(complete[["dep_delay"]], complete["arr_delay"])
print(f"\n{model.summary()}")

if __name__ == "__main__":
    more = sda.aggregate(flights, ["origin", "dest"], intervals=["air_time"], modal=["carrier"])
    shown = more.join(routes).loc[(["EWR", "JFK"], ["BOS", "LAX", "MIA"]), :]
    sda.plot.table(shown).figure.savefig("routes.png", dpi=110)
    print("\nSix of the routes are drawn in routes.png")
