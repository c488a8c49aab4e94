//! Packaging tools take sotrim's libraries apart and put them together again, and the result runs.

use super::{Toolchain, assert_linked_by_sotrim, build, with_tools};
use crate::support::Sandbox;

/// With `-s` and without. auditwheel copies the needed library into the wheel, and has patchelf
/// change both files.
#[test]
fn auditwheel_repairs_a_python_extension() {
    const EXTENSION: &str = r#"#include <Python.h>
        long scale(long);
        static PyObject *scaled(PyObject *self, PyObject *number) { return PyLong_FromLong(scale(PyLong_AsLong(number))); }
        static PyMethodDef methods[] = {{"scaled", scaled, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "demo", 0, -1, methods};
        PyMODINIT_FUNC PyInit_demo(void) { return PyModule_Create(&module); }"#;
    const SETUP: &str = "from setuptools import Extension, setup
setup(name='demo', version='1', ext_modules=[Extension('demo', ['demo.c'], libraries=['scale'], library_dirs=['../lib'])])";

    let sandbox = with_tools();
    sandbox.write("project/demo.c", EXTENSION);
    sandbox.write("project/setup.py", SETUP);
    sandbox.write("scale.c", "long scale(long x) { return 6 * x; }");
    sandbox.write("scale.map", "SCALE_1 { global: scale; local: *; };");
    let install = "/usr/bin/python3 -m venv --system-site-packages env && env/bin/pip install --quiet auditwheel==6.1.0";
    build(&sandbox, Toolchain::Gcc, install);
    for strip in ["", "-s"] {
        let script = format!(
            r#"rm -rf dist wheelhouse site project/build && mkdir lib
            export LDFLAGS="$SOTRIM {strip}"
            $CC $LDFLAGS -shared -fPIC scale.c -Wl,-soname,libscale.so,--version-script=scale.map -o lib/libscale.so
            env/bin/pip wheel --no-build-isolation --no-index ./project -w dist >&2
            LD_LIBRARY_PATH=$PWD/lib env/bin/auditwheel repair --plat linux_$(uname -m) dist/*.whl >&2
            rm -r lib
            env/bin/pip install --no-index --target site wheelhouse/*.whl >&2
            PYTHONPATH=site env/bin/python -c 'import demo; print(demo.scaled(7))'"#
        );
        assert_eq!(build(&sandbox, Toolchain::Gcc, &script), "42\n");
        let libraries = sandbox.tool("find site -name *.so");
        assert_eq!(libraries.lines().count(), 2, "{libraries}");
        for library in libraries.lines() {
            assert_linked_by_sotrim(&sandbox, library);
        }
    }
}

/// Two libraries with a type in common, so that dwz makes a file of what they share.
fn write_debian_source(sandbox: &Sandbox) {
    const SHAPE: &str = "#include <stdio.h>
        struct shape { int width, height; FILE *log; };
        int NAME(int width) { struct shape shape = {width, HEIGHT, stderr}; return shape.width * shape.height; }";
    const MAKEFILE: &str = "all: libnarrow.so.1 libwide.so.1
libnarrow.so.1: HEIGHT = 2
libwide.so.1: HEIGHT = 5
lib%.so.1: shape.c
\t$(CC) $(CPPFLAGS) $(CFLAGS) -DNAME=$* -DHEIGHT=$(HEIGHT) -fPIC -shared $(LDFLAGS) -Wl,-soname,$@ $< -o $@
install: all
\tinstall -D -t $(DESTDIR)/usr/lib lib*.so.1
";
    const CONTROL: &str = "Source: shapes
Maintainer: Test <test@example.com>
Build-Depends: debhelper-compat (= 13)
Rules-Requires-Root: no

Package: libshapes1
Architecture: any
Depends: ${shlibs:Depends}
Description: shapes
";
    const CHANGELOG: &str = "shapes (1) unstable; urgency=low

  * First release.

 -- Test <test@example.com>  Mon, 01 Jan 2024 00:00:00 +0000
";
    sandbox.write("shapes/shape.c", SHAPE);
    sandbox.write("shapes/Makefile", MAKEFILE);
    sandbox.write("shapes/debian/control", CONTROL);
    sandbox.write("shapes/debian/changelog", CHANGELOG);
    sandbox.write("shapes/debian/rules", "#!/usr/bin/make -f\n%:\n\tdh $@\n");
    sandbox.tool("chmod +x shapes/debian/rules");
}

#[test]
fn dpkg_buildpackage_makes_a_library_and_its_debug_symbols() {
    for options in ["", "optimize=+lto"] {
        let sandbox = with_tools();
        write_debian_source(&sandbox);
        sandbox.write(
            "main.c",
            "int narrow(int), wide(int); int main() { __builtin_printf(\"%d\", narrow(6) + wide(6)); }",
        );
        let script = format!(
            "unset CFLAGS CXXFLAGS
            (cd shapes && DEB_BUILD_OPTIONS={options} DEB_LDFLAGS_APPEND=$SOTRIM dpkg-buildpackage -b --no-sign)
            for package in *.deb; do dpkg-deb -x $package root; done
            $CC main.c root/usr/lib/lib*.so.1 -o main"
        );
        let log = build(&sandbox, Toolchain::Gcc, &script);
        assert!(log.contains("dh_dwz") && log.contains("dh_strip"), "{log}");
        assert_eq!(sandbox.run("main", "root/usr/lib").success(), "42");

        // dh_strip leaves the comment only in the debug files.
        let debug_files = sandbox.tool("find root/usr/lib/debug/.build-id -type f");
        assert_eq!(debug_files.lines().count(), 2, "{debug_files}");
        for file in debug_files.lines() {
            assert_linked_by_sotrim(&sandbox, file);
            assert!(
                sandbox
                    .tool(&format!("readelf -SW {file}"))
                    .contains(".gnu_debugaltlink"),
                "dwz shared nothing"
            );
        }
        let debugger = r#"gdb -batch -nx -iex "set debug-file-directory $PWD/root/usr/lib/debug" \
            -ex 'info line wide' -ex 'ptype struct shape' root/usr/lib/libwide.so.1 2>&1"#;
        let answers = build(&sandbox, Toolchain::Gcc, debugger);
        assert!(
            answers.contains("shape.c\" starts at address") && answers.contains("int height;"),
            "{answers}"
        );
    }
}
