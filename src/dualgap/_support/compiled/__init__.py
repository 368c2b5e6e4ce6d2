"""What the compiled loops are built from: the JIT decorator and explicit SIMD vectors."""
