// Cuts matrices that a run computes into panels, as the host does for weights.

KERNEL pack(PARAMETERS Pack p, COMMON, OPERAND(matrices), OPERAND(panels)) {
  FOR_UNITS(unit, p.units) {
    int matrix = unit;
    const int vector = peel(&matrix, p.panel_vectors);
    const int k = peel(&matrix, p.depth);
    const int column = (peel(&matrix, p.panels) * p.panel_vectors + vector) * WIDTH;
    const int at = offsets_at(&p.batch, matrix).s0 + k * p.depth_step + column * p.column_step;
    store_vector(load(AT(float, matrices) + at, p.column_step, p.columns - column),
                 AT(float, panels) + unit * WIDTH);
  }
}
