/* The Java Native Interface 1.6, with the names of types that Android gives it. */
#pragma once
#include <stdarg.h>
#include <stdint.h>

#define JNIEXPORT __attribute__((__visibility__("default")))
#define JNIIMPORT
#define JNICALL
#define JNI_FALSE 0
#define JNI_TRUE 1
#define JNI_OK 0
#define JNI_ERR (-1)
#define JNI_EDETACHED (-2)
#define JNI_EVERSION (-3)
#define JNI_ENOMEM (-4)
#define JNI_EEXIST (-5)
#define JNI_EINVAL (-6)
#define JNI_COMMIT 1
#define JNI_ABORT 2
#define JNI_VERSION_1_1 0x10001
#define JNI_VERSION_1_2 0x10002
#define JNI_VERSION_1_4 0x10004
#define JNI_VERSION_1_6 0x10006

typedef uint8_t jboolean;
typedef int8_t jbyte;
typedef uint16_t jchar;
typedef int16_t jshort;
typedef int32_t jint, jsize;
typedef int64_t jlong;
typedef float jfloat;
typedef double jdouble;

/* Every family of functions lists the primitive types in this order. */
#define __JNI_PRIMITIVES(EACH) \
  EACH(Boolean, jboolean) EACH(Byte, jbyte) EACH(Char, jchar) EACH(Short, jshort) EACH(Int, jint) EACH(Long, jlong) \
  EACH(Float, jfloat) EACH(Double, jdouble)
#define __JNI_VALUES(EACH) EACH(Object, jobject) __JNI_PRIMITIVES(EACH)
#define __JNI_RESULTS(EACH) __JNI_VALUES(EACH) EACH(Void, void)

/* C++ tells the kinds of reference apart. */
#ifdef __cplusplus
class _jobject {};
typedef _jobject *jobject;
#define __JNI_REFERENCE(name, parent) class _##name : public _##parent {}; typedef _##name *name;
#else
typedef void *jobject;
#define __JNI_REFERENCE(name, parent) typedef parent name;
#endif
#define __JNI_ARRAY(Name, type) __JNI_REFERENCE(type##Array, jarray)
__JNI_REFERENCE(jclass, jobject) __JNI_REFERENCE(jstring, jobject) __JNI_REFERENCE(jthrowable, jobject)
__JNI_REFERENCE(jarray, jobject) __JNI_VALUES(__JNI_ARRAY)
typedef jobject jweak;

typedef struct _jfieldID *jfieldID;
typedef struct _jmethodID *jmethodID;
typedef union jvalue { jboolean z; jbyte b; jchar c; jshort s; jint i; jlong j; jfloat f; jdouble d; jobject l; } jvalue;
typedef enum jobjectRefType { JNIInvalidRefType, JNILocalRefType, JNIGlobalRefType, JNIWeakGlobalRefType } jobjectRefType;
typedef struct { const char *name, *signature; void *fnPtr; } JNINativeMethod;
typedef struct JavaVMAttachArgs { jint version; const char *name; jobject group; } JavaVMAttachArgs;
typedef struct JavaVMOption { const char *optionString; void *extraInfo; } JavaVMOption;
typedef struct JavaVMInitArgs { jint version, nOptions; JavaVMOption *options; jboolean ignoreUnrecognized; } JavaVMInitArgs;

typedef const struct JNINativeInterface *C_JNIEnv;
#ifdef __cplusplus
typedef struct _JNIEnv JNIEnv;
typedef struct _JavaVM JavaVM;
#else
typedef const struct JNINativeInterface *JNIEnv;
typedef const struct JNIInvokeInterface *JavaVM;
#endif

/* The two tables, in the order of their slots. __JNI_n has a result, a name and n parameters. __JNI_MORE_n has the
   arguments of a Java method after those, and stands for three slots: with `...`, with a va_list and with an array. */
#define __JNI_CALL(Name, type) __JNI_MORE_2(type, Call##Name##Method, jobject, jmethodID)
#define __JNI_CALL_EXACT(Name, type) __JNI_MORE_3(type, CallNonvirtual##Name##Method, jobject, jclass, jmethodID)
#define __JNI_CALL_STATIC(Name, type) __JNI_MORE_2(type, CallStatic##Name##Method, jclass, jmethodID)
#define __JNI_GET(Name, type) __JNI_2(type, Get##Name##Field, jobject, jfieldID)
#define __JNI_SET(Name, type) __JNI_3(void, Set##Name##Field, jobject, jfieldID, type)
#define __JNI_GET_STATIC(Name, type) __JNI_2(type, GetStatic##Name##Field, jclass, jfieldID)
#define __JNI_SET_STATIC(Name, type) __JNI_3(void, SetStatic##Name##Field, jclass, jfieldID, type)
#define __JNI_NEW_ARRAY(Name, type) __JNI_1(type##Array, New##Name##Array, jsize)
#define __JNI_BORROW(Name, type) __JNI_2(type *, Get##Name##ArrayElements, type##Array, jboolean *)
#define __JNI_RELEASE(Name, type) __JNI_3(void, Release##Name##ArrayElements, type##Array, type *, jint)
#define __JNI_READ(Name, type) __JNI_4(void, Get##Name##ArrayRegion, type##Array, jsize, jsize, type *)
#define __JNI_WRITE(Name, type) __JNI_4(void, Set##Name##ArrayRegion, type##Array, jsize, jsize, const type *)

#define __JNI_OF_ENVIRONMENT \
  __JNI_0(jint, GetVersion) \
  __JNI_4(jclass, DefineClass, const char *, jobject, const jbyte *, jsize) \
  __JNI_1(jclass, FindClass, const char *) \
  __JNI_1(jmethodID, FromReflectedMethod, jobject) \
  __JNI_1(jfieldID, FromReflectedField, jobject) \
  __JNI_3(jobject, ToReflectedMethod, jclass, jmethodID, jboolean) \
  __JNI_1(jclass, GetSuperclass, jclass) \
  __JNI_2(jboolean, IsAssignableFrom, jclass, jclass) \
  __JNI_3(jobject, ToReflectedField, jclass, jfieldID, jboolean) \
  __JNI_1(jint, Throw, jthrowable) \
  __JNI_2(jint, ThrowNew, jclass, const char *) \
  __JNI_0(jthrowable, ExceptionOccurred) \
  __JNI_0(void, ExceptionDescribe) \
  __JNI_0(void, ExceptionClear) \
  __JNI_1(void, FatalError, const char *) \
  __JNI_1(jint, PushLocalFrame, jint) \
  __JNI_1(jobject, PopLocalFrame, jobject) \
  __JNI_1(jobject, NewGlobalRef, jobject) \
  __JNI_1(void, DeleteGlobalRef, jobject) \
  __JNI_1(void, DeleteLocalRef, jobject) \
  __JNI_2(jboolean, IsSameObject, jobject, jobject) \
  __JNI_1(jobject, NewLocalRef, jobject) \
  __JNI_1(jint, EnsureLocalCapacity, jint) \
  __JNI_1(jobject, AllocObject, jclass) \
  __JNI_MORE_2(jobject, NewObject, jclass, jmethodID) \
  __JNI_1(jclass, GetObjectClass, jobject) \
  __JNI_2(jboolean, IsInstanceOf, jobject, jclass) \
  __JNI_3(jmethodID, GetMethodID, jclass, const char *, const char *) \
  __JNI_RESULTS(__JNI_CALL) \
  __JNI_RESULTS(__JNI_CALL_EXACT) \
  __JNI_3(jfieldID, GetFieldID, jclass, const char *, const char *) \
  __JNI_VALUES(__JNI_GET) \
  __JNI_VALUES(__JNI_SET) \
  __JNI_3(jmethodID, GetStaticMethodID, jclass, const char *, const char *) \
  __JNI_RESULTS(__JNI_CALL_STATIC) \
  __JNI_3(jfieldID, GetStaticFieldID, jclass, const char *, const char *) \
  __JNI_VALUES(__JNI_GET_STATIC) \
  __JNI_VALUES(__JNI_SET_STATIC) \
  __JNI_2(jstring, NewString, const jchar *, jsize) \
  __JNI_1(jsize, GetStringLength, jstring) \
  __JNI_2(const jchar *, GetStringChars, jstring, jboolean *) \
  __JNI_2(void, ReleaseStringChars, jstring, const jchar *) \
  __JNI_1(jstring, NewStringUTF, const char *) \
  __JNI_1(jsize, GetStringUTFLength, jstring) \
  __JNI_2(const char *, GetStringUTFChars, jstring, jboolean *) \
  __JNI_2(void, ReleaseStringUTFChars, jstring, const char *) \
  __JNI_1(jsize, GetArrayLength, jarray) \
  __JNI_3(jobjectArray, NewObjectArray, jsize, jclass, jobject) \
  __JNI_2(jobject, GetObjectArrayElement, jobjectArray, jsize) \
  __JNI_3(void, SetObjectArrayElement, jobjectArray, jsize, jobject) \
  __JNI_PRIMITIVES(__JNI_NEW_ARRAY) \
  __JNI_PRIMITIVES(__JNI_BORROW) \
  __JNI_PRIMITIVES(__JNI_RELEASE) \
  __JNI_PRIMITIVES(__JNI_READ) \
  __JNI_PRIMITIVES(__JNI_WRITE) \
  __JNI_3(jint, RegisterNatives, jclass, const JNINativeMethod *, jint) \
  __JNI_1(jint, UnregisterNatives, jclass) \
  __JNI_1(jint, MonitorEnter, jobject) \
  __JNI_1(jint, MonitorExit, jobject) \
  __JNI_1(jint, GetJavaVM, JavaVM **) \
  __JNI_4(void, GetStringRegion, jstring, jsize, jsize, jchar *) \
  __JNI_4(void, GetStringUTFRegion, jstring, jsize, jsize, char *) \
  __JNI_2(void *, GetPrimitiveArrayCritical, jarray, jboolean *) \
  __JNI_3(void, ReleasePrimitiveArrayCritical, jarray, void *, jint) \
  __JNI_2(const jchar *, GetStringCritical, jstring, jboolean *) \
  __JNI_2(void, ReleaseStringCritical, jstring, const jchar *) \
  __JNI_1(jweak, NewWeakGlobalRef, jobject) \
  __JNI_1(void, DeleteWeakGlobalRef, jweak) \
  __JNI_0(jboolean, ExceptionCheck) \
  __JNI_2(jobject, NewDirectByteBuffer, void *, jlong) \
  __JNI_1(void *, GetDirectBufferAddress, jobject) \
  __JNI_1(jlong, GetDirectBufferCapacity, jobject) \
  __JNI_1(jobjectRefType, GetObjectRefType, jobject)

#define __JNI_OF_MACHINE \
  __JNI_0(jint, DestroyJavaVM) \
  __JNI_2(jint, AttachCurrentThread, JNIEnv **, void *) \
  __JNI_0(jint, DetachCurrentThread) \
  __JNI_2(jint, GetEnv, void **, jint) \
  __JNI_2(jint, AttachCurrentThreadAsDaemon, JNIEnv **, void *)

/* __JNI_ENTRY gets the parameters and their names, each in brackets with a comma in front. */
#define __JNI_OPEN(...) __VA_ARGS__
#define __JNI_REST(first, ...) __VA_ARGS__
#define __JNI_0(R, name) __JNI_ENTRY(R, name, (), ())
#define __JNI_1(R, name, A) __JNI_ENTRY(R, name, (, A __a), (, __a))
#define __JNI_2(R, name, A, B) __JNI_ENTRY(R, name, (, A __a, B __b), (, __a, __b))
#define __JNI_3(R, name, A, B, C) __JNI_ENTRY(R, name, (, A __a, B __b, C __c), (, __a, __b, __c))
#define __JNI_4(R, name, A, B, C, D) __JNI_ENTRY(R, name, (, A __a, B __b, C __c, D __d), (, __a, __b, __c, __d))
#define __JNI_MORE_2(R, name, X, Y) \
  __JNI_VARIADIC(R, name, (, X __a, Y __b), (, __a, __b), __b) \
  __JNI_3(R, name##V, X, Y, va_list) __JNI_3(R, name##A, X, Y, const jvalue *)
#define __JNI_MORE_3(R, name, X, Y, Z) \
  __JNI_VARIADIC(R, name, (, X __a, Y __b, Z __c), (, __a, __b, __c), __c) \
  __JNI_4(R, name##V, X, Y, Z, va_list) __JNI_4(R, name##A, X, Y, Z, const jvalue *)

#define __JNI_ENTRY(R, name, parameters, names) R (*name)(__JNI_SELF *__JNI_OPEN parameters);
#define __JNI_VARIADIC(R, name, parameters, names, last) R (*name)(__JNI_SELF *__JNI_OPEN parameters, ...);
#define __JNI_SELF JNIEnv
struct JNINativeInterface { void *reserved0, *reserved1, *reserved2, *reserved3; __JNI_OF_ENVIRONMENT };
#undef __JNI_SELF
#define __JNI_SELF JavaVM
struct JNIInvokeInterface { void *reserved0, *reserved1, *reserved2; __JNI_OF_MACHINE };

#ifdef __cplusplus
#undef __JNI_ENTRY
#undef __JNI_VARIADIC
#define __JNI_ENTRY(R, name, parameters, names) R name(__JNI_REST parameters) { return functions->name(this __JNI_OPEN names); }
/* va_end does nothing on any target. */
#define __JNI_VARIADIC(R, name, parameters, names, last) \
  R name(__JNI_REST parameters, ...) { \
    va_list __rest; \
    va_start(__rest, last); \
    return functions->name##V(this __JNI_OPEN names, __rest); \
  }
struct _JNIEnv { const JNINativeInterface *functions; __JNI_OF_ENVIRONMENT };
struct _JavaVM { const JNIInvokeInterface *functions; __JNI_OF_MACHINE };
#endif

JNIEXPORT jint JNI_OnLoad(JavaVM *, void *);
JNIEXPORT void JNI_OnUnload(JavaVM *, void *);
jint JNI_GetDefaultJavaVMInitArgs(void *), JNI_CreateJavaVM(JavaVM **, JNIEnv **, void *);
jint JNI_GetCreatedJavaVMs(JavaVM **, jsize, jsize *);
