// Sums of int32 or int64, such as the tokens of a mask. They wrap.

KERNEL sum_integers(PARAMETERS SumIntegers p, COMMON, OPERAND(in), OPERAND(out)) {
  SHARED ulong shares[GROUP];
  const Offsets at = offsets_at(&p.rows, min(group_number(), p.outputs - 1));
  ulong sum = 0;
  for (int i = item_number(); i < p.count; i += GROUP) sum += load_index(AT(char, in), at.s0 + i * p.step, p.bytes);
  shares[item_number()] = sum;
  await_group();
  if (item_number() > 0 || group_number() >= p.outputs) return;
  for (int item = 1; item < GROUP; ++item) sum += shares[item];
  store_bits(sum, AT(char, out), at.s1, p.bytes);
}
