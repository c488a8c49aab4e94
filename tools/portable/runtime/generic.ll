; Division under the names that every target but ARM uses.
define hidden iN @__udivMODE3(iN %a, iN %b) #0 {
  %both = call {iN, iN} @divide.unsigned.iN(iN %a, iN %b)
  %result = extractvalue {iN, iN} %both, 0
  ret iN %result
}

define hidden iN @__umodMODE3(iN %a, iN %b) #0 {
  %both = call {iN, iN} @divide.unsigned.iN(iN %a, iN %b)
  %result = extractvalue {iN, iN} %both, 1
  ret iN %result
}

define hidden iN @__divMODE3(iN %a, iN %b) #0 {
  %both = call {iN, iN} @divide.signed.iN(iN %a, iN %b)
  %result = extractvalue {iN, iN} %both, 0
  ret iN %result
}

define hidden iN @__modMODE3(iN %a, iN %b) #0 {
  %both = call {iN, iN} @divide.signed.iN(iN %a, iN %b)
  %result = extractvalue {iN, iN} %both, 1
  ret iN %result
}
