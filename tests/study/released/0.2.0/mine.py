import jmsim


@jmsim.method("z.coef.Intercept")
def first(data):
    z = data["z"][data["t"] == 0]
    return {"z.coef.Intercept": (z.mean(), z.std(ddof=1) / len(z) ** 0.5)}
