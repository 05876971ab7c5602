// The primitives of every solver, as in cpu.py. Arrays are contiguous, with the batch on the last axis.
//
// cuda.py puts four definitions in front: the types `real` and `entry` (a sparse matrix's indices),
// WIDTH and STRIP. Offsets into arrays always have 64 bits, and count packs.
// Threads never cooperate, so results repeat exactly, and a plain loop can run them on a host.

using offset = long long;

// WIDTH right-hand sides of one node, which a thread loads or stores in one instruction.
struct alignas(WIDTH * sizeof(real)) Pack {
    real lane[WIDTH];
};

__device__ inline Pack load(const real* array, offset place) {
    return reinterpret_cast<const Pack*>(array)[place];
}

__device__ inline void store(real* array, offset place, Pack values) {
    reinterpret_cast<Pack*>(array)[place] = values;
}

__device__ inline void add_product(Pack& total, real factor, Pack values) {
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) total.lane[i] += factor * values.lane[i];
}

__device__ inline double pack_dot(Pack left, Pack right) {
    double total = 0;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) total += double(left.lane[i]) * right.lane[i];
    return total;
}

__device__ inline offset thread_number() { return offset(blockIdx.x) * blockDim.x + threadIdx.x; }

// out = matrix @ x + factor * base. A thread for each pack of out; `packs` of them make a row.
extern "C" __global__ void csr(
    offset n_threads, offset packs, const entry* __restrict__ indptr, const entry* __restrict__ indices,
    const real* __restrict__ data, const real* __restrict__ x, real factor, const real* __restrict__ base,
    real* __restrict__ out
) {
    const offset place = thread_number();
    if (place >= n_threads) return;
    const offset row = place / packs, pack = place - row * packs;
    Pack total = {};
    if (base) add_product(total, factor, load(base, place));
    const entry stop = indptr[row + 1];
#pragma unroll 4
    for (entry i = indptr[row]; i < stop; ++i) add_product(total, data[i], load(x, indices[i] * packs + pack));
    store(out, place, total);
}

// A 3x3 filter with nine taps for each of `height` rows, of `length` packs each. A thread walks STRIP rows
// down one column with its window in registers, so it loads three packs for each one that it stores.
extern "C" __global__ void stencil(
    offset n_threads, offset packs, offset height, offset length, const real* __restrict__ taps,
    const real* __restrict__ x, real* __restrict__ out
) {
    const offset thread = thread_number(), strip = thread / length, column = thread - strip * length;
    if (thread >= n_threads || column < packs || column >= length - packs) return;
    Pack window[3][3];
#pragma unroll
    for (int step = 0; step < STRIP + 2; ++step) {
        // Clamping, unlike leaving the loop, lets the compiler start loads several rows ahead.
        const offset wanted = strip * STRIP + step, newest = wanted < height ? wanted : height - 1;
#pragma unroll
        for (int i = 0; i < 3; ++i) window[step % 3][i] = load(x, newest * length + column + (i - 1) * packs);
        if (step < 2) continue;
        Pack total = {};
#pragma unroll
        for (int tap = 0; tap < 9; ++tap) {
            add_product(total, taps[9 * (newest - 1) + tap], window[(step + 1 + tap / 3) % 3][tap % 3]);
        }
        if (wanted < height) store(out, (newest - 1) * length + column, total);
    }
}

// out = keep * out + factor * scale[row] * x, where x may be out itself. A thread for each pack.
extern "C" __global__ void blend(
    offset n_threads, offset packs, real* out, real keep, real factor, const real* __restrict__ scale,
    const real* x
) {
    const offset place = thread_number();
    if (place >= n_threads) return;
    Pack total = {};
    add_product(total, scale ? factor * scale[place / packs] : factor, load(x, place));
    if (keep != 0) add_product(total, keep, load(out, place));
    store(out, place, total);
}

// Each thread's share of the sum of all products, from every n_threads-th of `size` packs.
extern "C" __global__ void dot(
    offset n_threads, offset size, const real* __restrict__ left, const real* __restrict__ right,
    double* __restrict__ shares
) {
    const offset thread = thread_number();
    if (thread >= n_threads) return;
    double total = 0;
#pragma unroll 4
    for (offset i = thread; i < size; i += n_threads) total += pack_dot(load(left, i), load(right, i));
    shares[thread] = total;
}

// The sum of the products in each row. A thread for each row.
extern "C" __global__ void row_dots(
    offset n_threads, offset packs, const real* __restrict__ left, const real* __restrict__ right,
    real* __restrict__ out
) {
    const offset row = thread_number();
    if (row >= n_threads) return;
    double total = 0;
    for (offset i = row * packs; i < (row + 1) * packs; ++i) total += pack_dot(load(left, i), load(right, i));
    out[row] = total;
}
