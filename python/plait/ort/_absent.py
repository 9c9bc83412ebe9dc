"""onnxruntime's names for what plait lacks. They exist for imports and annotations; using one says so."""

from typing import Any, NoReturn

from plait.ort import _errors


class _Absent(type):
    """A class that cannot be called, and neither can any of its public attributes."""

    _feature: str

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        _errors.lacking(cls._feature)()

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _errors.lacking(cls._feature)


def _absent(name: str, feature: str) -> Any:
    return _Absent(name, (), {"_feature": feature, "__doc__": f"plait has no {feature}."})


AdapterFormat = _absent("AdapterFormat", "LoRA adapters")
LoraAdapter = _absent("LoraAdapter", "LoRA adapters")
ModelCompiler = _absent("ModelCompiler", "compiled models")
OrtCompileApiFlags = _absent("OrtCompileApiFlags", "compiled models")
OrtEpContextData = _absent("OrtEpContextData", "compiled models")
OrtEpContextDataBuffer = _absent("OrtEpContextDataBuffer", "compiled models")
OrtExternalInitializerInfo = _absent("OrtExternalInitializerInfo", "compiled models")
ModelPackage = _absent("ModelPackage", "model packages")
ModelPackageComponentContext = _absent("ModelPackageComponentContext", "model packages")
ModelPackageContext = _absent("ModelPackageContext", "model packages")
ModelPackageOptions = _absent("ModelPackageOptions", "model packages")
ModelPackageWriteMode = _absent("ModelPackageWriteMode", "model packages")
OrtEpAssignedNode = _absent("OrtEpAssignedNode", "records of providers' nodes")
OrtEpAssignedSubgraph = _absent("OrtEpAssignedSubgraph", "records of providers' nodes")
OrtSparseFormat = _absent("OrtSparseFormat", "sparse tensors")
SparseTensor = _absent("SparseTensor", "sparse tensors")
OrtSyncStream = _absent("OrtSyncStream", "streams")
SessionIOBinding = _absent("SessionIOBinding", "native bindings beneath IOBinding")
register_execution_provider_library = _errors.lacking("libraries of providers")
unregister_execution_provider_library = _errors.lacking("libraries of providers")
