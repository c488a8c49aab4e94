; Quotient and remainder, one bit at a time from the highest that can be set.
define internal {iN, iN} @divide.unsigned.iN(iN %a, iN %b) #0 {
  %both = or iN %a, %b
  %narrowed = trunc iN %both to iH
  %widened = zext iH %narrowed to iN
  %is_narrow = icmp eq iN %both, %widened
  br i1 %is_narrow, label %narrow, label %wide
narrow:
  %a.half = trunc iN %a to iH
  %b.half = trunc iN %b to iH
  %q.half = udiv iH %a.half, %b.half
  %product = mul iH %q.half, %b.half
  %r.half = sub iH %a.half, %product
  %q.narrow = zext iH %q.half to iN
  %r.narrow = zext iH %r.half to iN
  br label %done
wide:
  %is_less = icmp ult iN %a, %b
  br i1 %is_less, label %done, label %align
align:
  %b.zeros = call iN @llvm.ctlz.iN(iN %b, i1 false)
  %a.zeros = call iN @llvm.ctlz.iN(iN %a, i1 false)
  %gap = sub iN %b.zeros, %a.zeros
  %first = shl iN %b, %gap
  br label %step
step:
  %left = phi iN [%gap, %align], [%left.next, %step]
  %d = phi iN [%first, %align], [%d.next, %step]
  %r = phi iN [%a, %align], [%r.next, %step]
  %q = phi iN [0, %align], [%q.next, %step]
  %fits = icmp uge iN %r, %d
  %taken = select i1 %fits, iN %d, iN 0
  %r.next = sub iN %r, %taken
  %bit = zext i1 %fits to iN
  %doubled = shl iN %q, 1
  %q.next = or iN %doubled, %bit
  %d.next = lshr iN %d, 1
  %left.next = sub iN %left, 1
  %is_last = icmp eq iN %left, 0
  br i1 %is_last, label %done, label %step
done:
  %quotient = phi iN [%q.narrow, %narrow], [0, %wide], [%q.next, %step]
  %remainder = phi iN [%r.narrow, %narrow], [%a, %wide], [%r.next, %step]
  %half = insertvalue {iN, iN} poison, iN %quotient, 0
  %whole = insertvalue {iN, iN} %half, iN %remainder, 1
  ret {iN, iN} %whole
}

define internal {iN, iN} @divide.signed.iN(iN %a, iN %b) #0 {
  %a.size = call iN @llvm.abs.iN(iN %a, i1 false)
  %b.size = call iN @llvm.abs.iN(iN %b, i1 false)
  %sizes = call {iN, iN} @divide.unsigned.iN(iN %a.size, iN %b.size)
  %q = extractvalue {iN, iN} %sizes, 0
  %r = extractvalue {iN, iN} %sizes, 1
  %signs = xor iN %a, %b
  %q.is_negative = icmp slt iN %signs, 0
  %r.is_negative = icmp slt iN %a, 0
  %q.negated = sub iN 0, %q
  %r.negated = sub iN 0, %r
  %quotient = select i1 %q.is_negative, iN %q.negated, iN %q
  %remainder = select i1 %r.is_negative, iN %r.negated, iN %r
  %half = insertvalue {iN, iN} poison, iN %quotient, 0
  %whole = insertvalue {iN, iN} %half, iN %remainder, 1
  ret {iN, iN} %whole
}
