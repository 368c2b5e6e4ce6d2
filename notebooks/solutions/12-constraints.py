def least_value(solution, limit, new_limit):
    return solution.certificate.dual - solution.multipliers["fair"] * (new_limit - limit)


def margin_multipliers(solution, y, c):
    return y * (solution.dual_point + solution.multipliers["fair"] * c)
