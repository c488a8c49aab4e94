//! Portable bitcode under a real JVM, and APKs under Android's own tools.

use crate::support::{Sandbox, Target, execute};

const JNI: &str = r#"
    #include <jni.h>
    #include <stdio.h>
    static jmethodID twice;
    JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *unused) {
        JNIEnv *env;
        (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_6);
        twice = (*env)->GetStaticMethodID(env, (*env)->FindClass(env, "Greeter"), "twice", "(JD)D");
        return JNI_VERSION_1_6;
    }
    JNIEXPORT jstring Java_Greeter_greet(JNIEnv *env, jclass own, jstring name, jlong count, jfloat share) {
        char text[99];
        const char *letters = (*env)->GetStringUTFChars(env, name, 0);
        snprintf(text, sizeof text, "%s %.2f", letters, (*env)->CallStaticDoubleMethod(env, own, twice, count, share));
        if ((*env)->ExceptionCheck(env)) return 0;
        (*env)->ReleaseStringUTFChars(env, name, letters);
        return (*env)->NewStringUTF(env, text);
    }"#;
const JAVA: &str = r#"
    public class Greeter {
        static native String greet(String name, long count, float share);
        static double twice(long count, double share) { return 2 * (count + share); }
        public static void main(String[] args) {
            System.loadLibrary("greeter");
            System.out.print(greet("hello", 5000000000L, 0.25f));
        }
    }"#;
const MANIFEST: &str = r#"<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="com.example.app">
    <uses-sdk android:minSdkVersion="24" android:targetSdkVersion="29"/><application android:label="@string/name" android:extractNativeLibs="false"/></manifest>"#;

fn with_jni_library() -> Sandbox {
    let sandbox = Sandbox::new(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
    );
    sandbox.write("greeter.c", JNI);
    sandbox
        .sotrim("cc -Oz -shared greeter.c -o libgreeter.abc")
        .success();
    sandbox
}

#[test]
fn a_jvm_calls_an_installed_library() {
    let sandbox = with_jni_library();
    sandbox
        .sotrim("install libgreeter.abc -o libgreeter.so")
        .success();
    sandbox.write("Greeter.java", JAVA);
    sandbox.tool("javac Greeter.java");
    assert_eq!(
        sandbox.tool("java -Xcheck:jni -Djava.library.path=. Greeter"),
        "hello 10000000000.50"
    );
}

#[test]
fn a_jvm_runs_a_shrunk_jar_before_and_after_it_is_signed_again() {
    let sandbox = with_jni_library();
    let unpack = r#"try (var packed = Greeter.class.getResourceAsStream("libgreeter.so")) {
        java.nio.file.Files.write(java.nio.file.Path.of("libgreeter.so"), packed.readAllBytes());
    } catch (Exception cause) { throw new Error(cause); } System.loadLibrary"#;
    sandbox.write("Greeter.java", JAVA.replace("System.loadLibrary", unpack));
    let printed = sandbox.script(
        "headers=/usr/lib/jvm/default-java/include; javac -d in Greeter.java
        gcc -O2 -shared -fPIC -I$headers -I$headers/linux greeter.c -o in/libgreeter.so
        jar cfe app.jar Greeter -C in .
        keytool -genkeypair -keystore keys -storepass example -keyalg RSA -dname CN=Test -alias test
        sign() { jarsigner -keystore keys -storepass example $1 test >/dev/null; }
        sign app.jar; $SOTRIM shrink app.jar -o small.jar -q 2>log; grep -q 'must be signed again' log
        java -Djava.library.path=. -jar small.jar
        sign small.jar; jarsigner -verify small.jar | grep -c 'jar verified' >/dev/null
        java -Djava.library.path=. -jar small.jar",
    );
    assert_eq!(printed, "hello 10000000000.50".repeat(2));
    assert!(sandbox.read("libgreeter.so").len() < sandbox.read("in/libgreeter.so").len());
}

#[test]
fn zipalign_and_apksigner_accept_a_fitted_apk() {
    let sandbox = with_jni_library();
    sandbox.write("AndroidManifest.xml", MANIFEST);
    sandbox.write(
        "res/values/strings.xml",
        r#"<resources><string name="name">App</string></resources>"#,
    );
    sandbox.write(
        "files/lib/portable/libgreeter.abc",
        sandbox.read("libgreeter.abc"),
    );
    sandbox.tool("aapt package -M AndroidManifest.xml -S res -I /usr/share/android-framework-res/framework-res.apk -F app.apk files");
    sandbox.tool("keytool -genkeypair -keystore keys -storepass example -keyalg RSA -dname CN=Test -alias test");
    let sign = "apksigner sign --ks keys --ks-pass pass:example";
    sandbox.tool(&format!("{sign} app.apk"));
    for abi in ["arm64-v8a", "armeabi-v7a", "x86_64", "x86"] {
        sandbox
            .sotrim(&format!("apk app.apk --abi {abi} --api 24 -o device.apk"))
            .success();
        assert_ne!(
            execute(sandbox.command("apksigner").args(["verify", "device.apk"])).code,
            Some(0)
        );
        sandbox.tool("zipalign -c -p 4 device.apk");
        sandbox.tool(&format!("{sign} device.apk"));
        sandbox.tool("apksigner verify device.apk");
        assert!(
            sandbox
                .tool("aapt dump badging device.apk")
                .contains(&format!("native-code: '{abi}'\n"))
        );
        // Signing keeps the libraries on 16 KB pages.
        let listing = sandbox.tool("zipalign -c -v -p 4 device.apk");
        let line = listing
            .lines()
            .find(|line| line.contains("libgreeter.so"))
            .unwrap();
        assert_eq!(
            line.split_whitespace()
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
                % 16384,
            0,
            "{listing}"
        );
    }
}

#[test]
fn each_function_of_jni_has_the_slot_and_the_type_that_the_jdk_gives_it() {
    let sandbox = with_jni_library();
    // It lists each member as `offset | type name`. The JDK names the two tables otherwise, and has later functions.
    let layouts = r#"dump() { clang-22 -fsyntax-only -Xclang -fdump-record-layouts "$@" tables.c |
            sed -E 's/struct _jobject \*|struct JNI\w+|JNIEnv|JavaVM|void \*\*//g' | grep '(\*)' | tr -d ' *'; }
        jdk=/usr/lib/jvm/default-java/include
        dump -I$jdk -I$jdk/linux | grep -v 'GetModule\|IsVirtual\|AsLong' >theirs
        dump -nostdlibinc -I$OURS >ours
        diff theirs ours; wc -l <ours"#;
    sandbox.write(
        "tables.c",
        "#include <jni.h>\nint size(JNIEnv env, JavaVM vm) { return sizeof *env + sizeof *vm; }",
    );
    let ours = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/portable/libc/include");
    assert_eq!(sandbox.script(&layouts.replace("$OURS", ours)), "234\n");
}
