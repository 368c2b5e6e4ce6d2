def pair_step(beta, i, j, K, y, lower, upper):
    g, new = K @ beta - y, beta.copy()
    best = (g[j] - g[i]) / (K[i, i] + K[j, j] - 2 * K[i, j])
    t = min(best, upper[i] - beta[i], beta[j] - lower[j])
    new[i] += t
    new[j] -= t
    return new


def violation(beta, K, y, lower, upper):
    g = K @ beta - y
    return g[beta > lower].max() - g[beta < upper].min()
