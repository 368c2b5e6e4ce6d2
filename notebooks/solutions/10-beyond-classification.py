def spectrum(a, b, length):
    first, second = ([s[i : i + length] for i in range(len(s) - length + 1)] for s in (a, b))
    return sum(second.count(piece) for piece in first)


def centre(solution, X):
    return solution.coef @ X / solution.coef.sum()
