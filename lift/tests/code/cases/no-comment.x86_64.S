// An object that does not name its compiler, but has one of gcc's clones.
// has: function helper.isra.0
// lacks: handwritten
LOCAL helper.isra.0
    ret
END helper.isra.0
