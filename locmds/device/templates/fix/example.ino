// Put this in a sketch folder named "example", with $prefix.h and $prefix.c but not selftest.c.
#include "$prefix.h"

// Replace this with your radio's driver: metres to that anchor, or NAN.
float readRange(int anchor) { return NAN; }

void setup() { Serial.begin(115200); }

void loop() {
  float ranges[${PREFIX}_ANCHORS];
  ${prefix}_fix_t fix;
  for (int k = 0; k < ${PREFIX}_ANCHORS; k++) ranges[k] = readRange(k);
  if (${prefix}_fix(ranges, &fix) == ${PREFIX}_UNIQUE) {
    for (int axis = 0; axis < ${PREFIX}_DIM; axis++) {
      Serial.print(fix.position[axis], 3);
      Serial.print(axis + 1 < ${PREFIX}_DIM ? ',' : '\n');
    }
  }
  delay(100);
}
