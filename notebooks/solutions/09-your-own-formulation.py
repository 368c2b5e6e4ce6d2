"""Paste these into 09-your-own-formulation.ipynb, whose names they use."""


class WithSMO(SquaredHinge):
    def box_qp(self, y, s):
        return BoxQP(-y, *half_lines(y), ridge=1 / (2 * self.C * s))


class Corrected(NuSVR):
    def dual(self, K, y, s):
        beta = cp.Variable(len(y), name="beta")
        rules = named(
            balance=cp.sum(beta) == 0,
            cap=cp.abs(beta) <= self.C * s,
            mass=cp.norm1(beta) <= self.C * self.nu * s.sum(),
        )
        return cp.Problem(cp.Maximize(y @ beta - cp.quad_form(beta, K) / 2), rules)
