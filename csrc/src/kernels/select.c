#include "kernels.h"

const orb_kernels *orb_select_kernels(orb_isa isa) {
    /* In the order of orb_isa, in which a later set is better. */
    const orb_kernels *sets[] = {NULL, orb_scalar_kernels(), orb_avx2_kernels(), orb_avx512_kernels(),
                                 orb_avx512_vnni_kernels(), orb_neon_kernels()};
    for (size_t i = ORB_ISA_SCALAR; i <= ORB_ISA_NEON; i++)
        if (sets[i]) sets[ORB_ISA_BEST] = sets[i];
    return (size_t)isa <= ORB_ISA_NEON ? sets[isa] : NULL;
}

const char *orb_isa_name(orb_isa isa) {
    const orb_kernels *kernels = orb_select_kernels(isa);
    return kernels ? kernels->name : NULL;
}
