/* A qemu plugin that prints the address of each block of guest code and how many instructions ran in it.
 * Debian ships no plugin header, so the few functions used are declared here, as in qemu 7.2's
 * include/qemu/qemu-plugin.h. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { INLINE_ADD_U64 = 0 };
struct qemu_plugin_tb;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_plugin_tb *block, int operation, void *sum,
                                              uint64_t addend);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*callback)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *block);

typedef struct tally {
    uint64_t address, instructions;
    struct tally *next;
} tally;

int qemu_plugin_version = 1;
static tally *tallies;

static void on_translation(uint64_t id, struct qemu_plugin_tb *block) {
    tally *added = malloc(sizeof *added);
    *added = (tally){qemu_plugin_tb_vaddr(block), 0, tallies};
    tallies = added;
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD_U64, &added->instructions,
                                             qemu_plugin_tb_n_insns(block));
}

static void on_end(uint64_t id, void *data) {
    for (tally *each = tallies; each; each = each->next)
        fprintf(stderr, "%" PRIu64 " %" PRIu64 "\n", each->address, each->instructions);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_atexit_cb(id, on_end, NULL);
    return 0;
}
