; A back end calls these only from functions with minsize, so here it expands the shift.
define hidden iN @__ashlMODE3(iN %a, i32 %count) #0 {
  %wide = zext i32 %count to iN
  %result = shl iN %a, %wide
  ret iN %result
}

define hidden iN @__lshrMODE3(iN %a, i32 %count) #0 {
  %wide = zext i32 %count to iN
  %result = lshr iN %a, %wide
  ret iN %result
}

define hidden iN @__ashrMODE3(iN %a, i32 %count) #0 {
  %wide = zext i32 %count to iN
  %result = ashr iN %a, %wide
  ret iN %result
}
