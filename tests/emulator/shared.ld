/* Gathers the __shared__ variables, which builtins.h tags in their mangled names. */
SECTIONS {
  .pm_shared (NOLOAD) : ALIGN(256) {
    HIDDEN(pm_shared_begin = .);
    *(.bss.*B9pm_shared*)
    . = ALIGN(256);
    HIDDEN(pm_shared_end = .);
  }
} INSERT BEFORE .bss;
