package awsenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/admitfn/admitfn/shared/internal/cloud"
)

// secret returns the reader of a secret's current version.
func secret(ref string) (func(context.Context) ([]byte, error), error) {
	name, err := arn.Parse(ref)
	if err != nil || name.Service != "secretsmanager" || name.Region == "" {
		return nil, errors.New("want the ARN of a secret in Secrets Manager")
	}
	client := sync.OnceValue(func() *secretsmanager.Client { return newClient(name.Region) })
	return func(ctx context.Context) ([]byte, error) {
		out, err := client().GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: &ref})
		if refusal, ok := errors.AsType[apiError](err); ok {
			// The SDK's own preamble would push the cause out of a short message.
			return nil, fmt.Errorf("read from Secrets Manager: %s: %s", refusal.ErrorCode(), refusal.ErrorMessage())
		} else if err != nil {
			return nil, fmt.Errorf("read from Secrets Manager: %w", err)
		}
		if out.SecretString != nil {
			return []byte(*out.SecretString), nil
		}
		return out.SecretBinary, nil
	}, nil
}

type apiError interface {
	error
	ErrorCode() string
	ErrorMessage() string
}

func newClient(region string) *secretsmanager.Client {
	options := secretsmanager.Options{
		Region: region, Credentials: aws.CredentialsProviderFunc(credentials), HTTPClient: cloud.HTTPClient(),
		// The SDK's defaults wait for seconds, and stop retrying after an outage.
		Retryer: retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.RateLimiter = 2, ratelimit.None
			o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return cloud.RetryDelay, nil })
		}),
	}
	if url := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_SECRETS_MANAGER"), os.Getenv("AWS_ENDPOINT_URL")); url != "" {
		options.BaseEndpoint = &url
	}
	return secretsmanager.New(options)
}
