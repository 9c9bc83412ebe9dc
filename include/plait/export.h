/* Marks the symbols that the library exports; everything else is hidden. */
#ifndef PLAIT_EXPORT_H
#define PLAIT_EXPORT_H

#define PLAIT_API __attribute__((visibility("default")))

#endif
