// The built-in kernels on an NVIDIA GPU: k(x, z) = shape(gamma · measure(x, z) + coef0).
//
// A block of threads computes a TILE × TILE tile of K in shared memory, and then sums or stores
// it. No value rounds worse than in tiles.py, so that one envelope bounds both.
// No sum is atomic, so every run gives the same bits.
//
// device_tiles.py defines Real, SPARSE, MEASURE, SHAPE, OUTPUTS, TILE and THREADS, and the names
// of the measures and the shapes.

typedef long long Index;

// The `count` rows numbered in `chosen`. Dense values are already centred.
struct Rows {
    const Real* values;
    const int* indices;
    const Index* indptr;
    const double* norms;
    const Index* chosen;
    Index count;

    // A tile that overhangs the end repeats the last row.
    __device__ Index operator[](Index i) const { return chosen[i < count ? i : count - 1]; }
};

struct Recipe {
    double gamma, coef0;
    Index degree, exact, width;
};

// The further column puts each row in another bank of shared memory.
typedef Real Tile[TILE][TILE + 1];

// high + low, where low gathers what each addition to high rounds away (Knuth's TwoSum). Threads
// add the terms in an order of their own, in which large partial sums may cancel only at the end.
struct Sum {
    double high, low;

    __device__ void add(double term) {
        const double total = high + term;
        const double taken = total - high;
        low += (high - (total - taken)) + (term - taken);
        high = total;
    }
};

__device__ Real shaped(Real measure, const Recipe& recipe) {
    if (SHAPE == EXP) return exp(measure * Real(recipe.gamma));
    const Real argument = fma(measure, Real(recipe.gamma), Real(recipe.coef0));
    if (SHAPE == TANH) return tanh(argument);
    Real power = 1;
    for (int k = 0; k < recipe.degree; k++) power *= argument;
    return power;
}

// The measure so far, with one more feature.
__device__ Real measured(Real total, Real x, Real z) {
    if (MEASURE == SQUARED) return fma(x - z, x - z, total);
    if (MEASURE == MANHATTAN) return total + fabs(x - z);
    return fma(x, z, total);
}

// ‖x − z‖² = ‖x‖² + ‖z‖² − 2xᵀz
__device__ Real from_norms(Real inner, Real norm, Real other_norm) {
    return fmax(fma(inner, Real(-2), norm + other_norm), Real(0));
}

#if SPARSE

// Writes each column's non-zeros into zeroed panels, which have the shape (tiles, width, TILE).
extern "C" __global__ void fill_panels(Recipe recipe, Rows cols, Real* panels) {
    const Index j = blockIdx.x;
    Real* column = panels + j / TILE * recipe.width * TILE + j % TILE;
    for (Index k = cols.indptr[cols[j]] + threadIdx.x; k < cols.indptr[cols[j] + 1]; k += THREADS)
        column[Index(cols.indices[k]) * TILE] = cols.values[k];
}

// Neighbouring threads follow one row's non-zeros, and read neighbouring columns of the panel.
__device__ void fill_tile(
    Tile& tile, const Recipe& recipe, const Rows& rows, Index top, const Rows& cols, Index first,
    const Real* panels
) {
    const int j = threadIdx.x % TILE;
    const Real* column = panels + first * recipe.width + j;
    const Real column_norm = cols.norms[cols[first + j]];
    for (int i = threadIdx.x / TILE; i < TILE; i += THREADS / TILE) {
        const Index row = rows[top + i];
        const Index begin = rows.indptr[row];
        const Index end = rows.indptr[row + 1];
        Real total = 0, row_part = 0, column_part = 0;
#pragma unroll 8
        for (Index k = begin + recipe.exact; k < end; k++) {
            const Real z = column[Index(rows.indices[k]) * TILE];
            const Real x = MEASURE == INNER || z != 0 ? rows.values[k] : 0;
            total = measured(total, x, z);
            row_part = measured(row_part, x, 0);
            column_part = measured(column_part, z, 0);
        }
        // Over the shared features S, ‖x − z‖² = ‖x_S − z_S‖² + (‖x‖² − ‖x_S‖²) + (‖z‖² − ‖z_S‖²),
        // and likewise for ‖x − z‖₁. Near neighbours lose less so than by ‖x‖² + ‖z‖² − 2xᵀz.
        if (MEASURE != INNER) {
            const Real rest = (Real(rows.norms[row]) - row_part) + (column_norm - column_part);
            total += fmax(rest, Real(0));
        }
        // Norms cancel, so each row begins with its large features, which are differenced.
        for (Index k = begin; k < begin + recipe.exact; k++)
            total = measured(total, rows.values[k], column[Index(rows.indices[k]) * TILE]);
        tile[i][j] = shaped(total, recipe);
    }
}

#else

// Each thread keeps SIDE × SIDE measures in registers, while DEPTH features at a time pass by.
const int SIDE = 4;
const int ACROSS = TILE / SIDE;
const int DEPTH = 64 / sizeof(Real);
static_assert(ACROSS * ACROSS == THREADS, "the threads must cover the tile");

typedef Real Stage[DEPTH][TILE + 4];

__device__ void stage(Stage& into, const Rows& rows, Index top, Index width, Index feature) {
    const int k = threadIdx.x % DEPTH;
    if (feature + k >= width) return;
#pragma unroll
    for (int pass = 0; pass < TILE * DEPTH / THREADS; pass++) {
        const int i = pass * (THREADS / DEPTH) + threadIdx.x / DEPTH;
        into[k][i] = rows.values[rows[top + i] * width + feature + k];
    }
}

__device__ void fill_tile(
    Tile& tile, const Recipe& recipe, const Rows& rows, Index top, const Rows& cols, Index first,
    const Real*
) {
    alignas(16) __shared__ Stage x, z;
    const int i = threadIdx.x / ACROSS * SIDE;
    const int j = threadIdx.x % ACROSS;
    Real totals[SIDE][SIDE] = {};
    for (Index feature = 0; feature < recipe.width; feature += DEPTH) {
        stage(x, rows, top, recipe.width, feature);
        stage(z, cols, first, recipe.width, feature);
        __syncthreads();
        const int depth = recipe.width - feature < DEPTH ? recipe.width - feature : DEPTH;
#pragma unroll 4
        for (int k = 0; k < depth; k++)
            for (int a = 0; a < SIDE; a++)
                for (int b = 0; b < SIDE; b++)
                    totals[a][b] = measured(totals[a][b], x[k][i + a], z[k][j + b * ACROSS]);
        __syncthreads();
    }
#pragma unroll
    for (int a = 0; a < SIDE; a++)
#pragma unroll
        for (int b = 0; b < SIDE; b++) {
            Real total = totals[a][b];
            if (MEASURE == EXPANDED) {
                const Real norm = rows.norms[rows[top + i + a]];
                total = from_norms(total, norm, cols.norms[cols[first + j + b * ACROSS]]);
            }
            tile[i + a][j + b * ACROSS] = shaped(total, recipe);
        }
}

#endif

// block = K[rows, cols]. The grid is (tiles of rows, tiles of columns).
extern "C" __global__ void __launch_bounds__(THREADS)
store(Recipe recipe, Rows rows, Rows cols, const Real* panels, Real* block) {
    __shared__ Tile tile;
    const Index top = Index(blockIdx.x) * TILE;
    const Index first = Index(blockIdx.y) * TILE;
    fill_tile(tile, recipe, rows, top, cols, first, panels);
    __syncthreads();
    const int j = threadIdx.x % TILE;
    for (int i = threadIdx.x / TILE; i < TILE; i += THREADS / TILE)
        if (top + i < rows.count && first + j < cols.count)
            block[(top + i) * cols.count + first + j] = tile[i][j];
}

// Adds K[rows, cols] @ weights to `shares`, which has the shape (shares, OUTPUTS, rows).
// `weights` is (columns, OUTPUTS), with zeros up to a whole tile. The grid is (tiles of rows,
// splits): each split takes its turn at the tiles of columns, and has THREADS / TILE shares.
extern "C" __global__ void __launch_bounds__(THREADS)
multiply(Recipe recipe, Rows rows, Rows cols, const Real* panels, const Real* weights, Sum* shares) {
    __shared__ Tile tile;
    const int RUN = TILE * TILE / THREADS;
    const int i = threadIdx.x % TILE;
    const int part = threadIdx.x / TILE;
    const Index top = Index(blockIdx.x) * TILE;
    const bool exists = top + i < rows.count;
    Sum* own = shares + (blockIdx.y * (THREADS / TILE) + part) * OUTPUTS * rows.count + top + i;
    Sum sums[OUTPUTS] = {};
    if (exists)
        for (int m = 0; m < OUTPUTS; m++) sums[m] = own[m * rows.count];
    for (Index first = blockIdx.y * TILE; first < cols.count; first += gridDim.y * TILE) {
        fill_tile(tile, recipe, rows, top, cols, first, panels);
        __syncthreads();
        Real runs[OUTPUTS] = {};
#pragma unroll
        for (int step = 0; step < RUN; step++) {
            const int j = part * RUN + step;
            for (int m = 0; m < OUTPUTS; m++)
                runs[m] = fma(tile[i][j], weights[(first + j) * OUTPUTS + m], runs[m]);
        }
        for (int m = 0; m < OUTPUTS; m++) sums[m].add(runs[m]);
        __syncthreads();
    }
    if (exists)
        for (int m = 0; m < OUTPUTS; m++) own[m * rows.count] = sums[m];
}

// totals = the sum over the first axis of `shares`, which has the shape (count, size).
extern "C" __global__ void add_up(const Sum* shares, Index count, Index size, double* totals) {
    const Index at = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (at >= size) return;
    Sum total = {};
    for (Index share = 0; share < count; share++) {
        total.add(shares[share * size + at].high);
        total.low += shares[share * size + at].low;
    }
    totals[at] = total.high + total.low;
}
