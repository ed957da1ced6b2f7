// Put this in a sketch folder named "example", with locmds.h and locmds.c but not selftest.c.
#include "locmds.h"

// Replace this with your radio's driver: metres to that anchor, or NAN.
float readRange(int anchor) { return NAN; }

void setup() { Serial.begin(115200); }

void loop() {
  float ranges[LOCMDS_ANCHORS];
  locmds_fix_t fix;
  for (int k = 0; k < LOCMDS_ANCHORS; k++) ranges[k] = readRange(k);
  if (locmds_fix(ranges, &fix) == LOCMDS_UNIQUE) {
    for (int axis = 0; axis < LOCMDS_DIM; axis++) {
      Serial.print(fix.position[axis], 3);
      Serial.print(axis + 1 < LOCMDS_DIM ? ',' : '\n');
    }
  }
  delay(100);
}
