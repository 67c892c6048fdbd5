#include "kernels.h"

const orb_kernels *orb_select_kernels(orb_isa isa) {
    const orb_kernels *sets[] = {[ORB_ISA_SCALAR] = orb_scalar_kernels(),
                                 orb_avx2_kernels(),
                                 orb_avx512_kernels(),
                                 orb_avx512_vnni_kernels(),
                                 orb_neon_kernels()};
    for (orb_isa each = ORB_ISA_NEON; each >= ORB_ISA_SCALAR; each--) /* a later set is better */
        if (sets[each] && (isa == each || isa == ORB_ISA_BEST)) return sets[each];
    return NULL;
}

const char *orb_isa_name(orb_isa isa) {
    const orb_kernels *kernels = orb_select_kernels(isa);
    return kernels ? kernels->name : NULL;
}
