"""Models from scikit-learn, LightGBM and XGBoost, beside onnxruntime and their own libraries."""
