//! The headers that Android's code uses. `tests/slow` runs `jni.h` under a real JVM.

use super::{header, installed, mips, workshop};
use crate::support::targets;

const EVENTS_PRINTED: &str =
    "1 1234567800000000 1, 1 1234567800000001 2, 1 1234567800000002 3, 0 0 -1 tour 1 1";

#[test]
fn events_names_and_segments_are_those_of_the_kernel_and_the_loader() {
    let workshop = workshop();
    workshop.write("events.c", include_str!("sources/events.c"));
    workshop
        .sotrim("cc -Oz -shared events.c -o libsubject.abc")
        .success();
    let compacted = targets()
        .into_iter()
        .map(|target| installed(&workshop, target, ""));
    for device in compacted.chain([mips::installed(&workshop.read("libsubject.abc"), "")]) {
        device.link_caller("", "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), EVENTS_PRINTED);
    }
}

/// The slots are those of the JNI specification: 6 is `FindClass`, 130 `CallStaticIntMethodV`, and
/// 232 the last.
#[test]
fn jni_calls_reach_their_slots_and_the_log_is_androids() {
    let workshop = workshop();
    let source = r#"#include <android/log.h>
        #include <jni.h>
        static_assert(sizeof(JNINativeInterface) == 233 * sizeof(void *));
        static_assert(__builtin_offsetof(JNINativeInterface, NewObjectA) == 30 * sizeof(void *));
        extern "C" JNIEXPORT jlong Java_Sum_of(JNIEnv *env, jobject, jintArray) {
            __android_log_print(ANDROID_LOG_INFO, "sum", "%d", 1);
            return env->CallStaticIntMethod(env->FindClass("Sum"), NULL, 1LL << 35, 2.5f);
        }"#;
    workshop.write("jni.cpp", source);
    workshop
        .sotrim_cxx("-Oz -shared jni.cpp -llog -o libandroid.abc")
        .success();
    assert_eq!(
        header(&workshop.read("libandroid.abc"))["needed"][0],
        "liblog.so"
    );
    workshop
        .sotrim_cxx("-Oz -shared -D__android_log_print=quiet jni.cpp -o libsubject.abc")
        .success();
    let machine = "#include <stdarg.h>
        void quiet(void) {}
        static void *find(void *env, char *name) { return name; }
        static int call(void *env, char *class, void *method, va_list list) {
            long long wide = va_arg(list, long long);
            return (*class == 'S') + (wide >> 30) + va_arg(list, double) * 2;
        }
        long long Java_Sum_of(void *, void *, void *);
        int run(void) { void *table[233] = {[6] = find, [130] = call}, *env = table; return Java_Sum_of(&env, 0, 0); }";
    for target in targets() {
        let triple = target.android_triple(21);
        workshop
            .sotrim(&format!(
                "install libandroid.abc --target {triple} -o out.so"
            ))
            .success();
        let device = installed(&workshop, target, "");
        device.link_caller(machine, "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), "38");
    }
}
