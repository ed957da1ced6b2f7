// Put this in a sketch folder named "example", with $prefix.h and $prefix.c but not selftest.c.
#include "$prefix.h"

static const ${prefix}_anchor_t anchors[] = ${PREFIX}_ANCHOR_TABLE;
static ${prefix}_tracker_t tracker;

// Replace this with your radio's driver: metres to that anchor, or NAN.
float readRange(int anchor) { return NAN; }

void setup() {
  Serial.begin(115200);
  ${prefix}_reset(&tracker);
}

void loop() {
  for (int k = 0; k < ${PREFIX}_ANCHORS; k++) {
    const float range = readRange(k);
    ${prefix}_track_t tag;
    if (${prefix}_range(&tracker, micros(), &anchors[k], range, &tag) == ${PREFIX}_UNIQUE) {
      for (int axis = 0; axis < ${PREFIX}_DIM; axis++) {
        Serial.print(tag.position[axis], 3);
        Serial.print(axis + 1 < ${PREFIX}_DIM ? ',' : '\n');
      }
    }
  }
}
